"""Whatever makes new text."""
