"""Predicting on a file of any size: streamed, divided among processes, and resumable."""
