"""A detector for anyone's labelled file."""
