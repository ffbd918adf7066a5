"""Plain PyG networks, and one training loop."""
