"""The two ways of running a model's forward pass: PyTorch and ONNX Runtime."""
