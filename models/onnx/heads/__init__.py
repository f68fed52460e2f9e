"""A file for each kind of model output. `kinds` lists them."""
