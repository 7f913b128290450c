"""The arguments, the Trainer subclass, and the way from rows to a finished model."""
