"""Calibrating a finished model: its temperatures, its threshold and its scope."""
