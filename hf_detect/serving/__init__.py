"""`hf-detect serve`: an HTTP API and a page in front of one `Detector`."""
