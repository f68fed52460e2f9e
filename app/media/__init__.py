"""Sources of pictures, and writers. Private."""
