"""What acts, with or without TensorFlow: spaces, layers, heads and inference."""
