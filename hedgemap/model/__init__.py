"""The network, its bundled weights, inference and training."""
