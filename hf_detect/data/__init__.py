"""Files to rows, cleaning, labels to targets, and splits. None of it needs torch."""
