"""Label cells to heads and targets."""
