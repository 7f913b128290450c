"""The code that is copied into every saved model. It imports only NumPy, torch, transformers and its siblings."""
