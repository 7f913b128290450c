"""Metrics as NumPy functions, and the report that shows them."""
