"""Loading a finished model, predicting with it, and judging and calibrating its answers."""
