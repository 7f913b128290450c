"""Plumbing that knows nothing of detectors: devices, processes, progress, templates and downloads."""
