"""A file for each kind of model output. `table` lists them."""
