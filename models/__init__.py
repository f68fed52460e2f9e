"""Pictures to scores: backends, model descriptions and preprocessing. Private."""
