"""Each setting, declared once with its type, default and help, and the merging and validation of given values."""
