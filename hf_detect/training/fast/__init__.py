"""Ways to reach a backbone's own answers and gradients with less work."""
