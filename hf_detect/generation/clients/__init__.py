"""Asking a language model, behind an endpoint or in this process. Nothing here knows what the answers are for."""
