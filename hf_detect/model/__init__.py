"""The code that travels with every saved model. It imports only torch, transformers and its siblings."""
