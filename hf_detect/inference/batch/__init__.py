"""Predicting on a whole file: streamed, shared between processes, and resumable."""
