"""A file for each kind of export. `exports.kinds` lists them."""
