"""Comparing variants of a config over seeds."""
