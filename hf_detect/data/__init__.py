"""Reading files and their labels, cleaning texts, and splitting rows. None of it needs torch."""
