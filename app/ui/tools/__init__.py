"""The tools that the mouse can be over the picture. `toolbox.py` lists them."""
