"""Files to rows, cleaning, votes to targets, and augmentation. Reading needs no torch."""
