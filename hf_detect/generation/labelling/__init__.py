"""Labelling texts by a written policy, with language models as the annotators."""
