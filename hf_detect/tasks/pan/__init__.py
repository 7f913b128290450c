"""PAN 2025: who wrote a text."""
