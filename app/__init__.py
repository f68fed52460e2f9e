"""The application: sources, the pipeline, the window and the commands. Private."""
