"""Generating texts: augmentation, evasion attacks, and mirrors written by a language model."""
