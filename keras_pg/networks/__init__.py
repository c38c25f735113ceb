"""The trainable networks, as hand-built Keras layers."""
