"""Holds one module for each kind of export. `exports.kinds` lists them."""
