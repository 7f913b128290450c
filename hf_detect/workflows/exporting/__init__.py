"""The two formats of `hf-detect export`."""
