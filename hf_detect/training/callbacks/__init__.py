"""What happens around the training loop: fingerprints of checkpoints, the model card, the Hub and the terminal."""
