"""A reader for each format of document. Each returns the body text that a person who opens the file sees."""
