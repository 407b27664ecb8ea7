"""What only TensorFlow 1 has: collections, variable scopes and their kin."""
