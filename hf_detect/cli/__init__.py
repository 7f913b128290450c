"""The command line: it parses flags, calls a workflow and prints the result.

Nothing here imports torch until a command needs it.
"""

from .program import main

__all__ = ["main"]
