"""EXIST 2025: sexism in tweets."""
