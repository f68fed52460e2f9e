"""Two models that run as one: side by side, or a detector that starts the tracks of a tracker."""
