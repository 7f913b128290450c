"""The fast path: optimisations that give a backbone's usual outputs and gradients with less work."""
