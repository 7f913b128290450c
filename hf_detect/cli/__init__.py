"""Flags to keyword arguments, and results to the terminal. Nothing here imports torch until a command needs it."""

from .program import main

__all__ = ["main"]
