"""Settings, losses, the Trainer subclass, export and publishing."""
