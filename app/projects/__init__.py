"""Projects: the file, the work in it, and saving as it goes."""
