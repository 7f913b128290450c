"""What happens around the training loop: records of checkpoints, the card, the Hub and the terminal."""
