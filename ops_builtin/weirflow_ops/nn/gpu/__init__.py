"""The GPU kernels of softmax and pooling."""
