"""Mirrors: machine texts with the topic, genre, language, length and layout of a human one."""
