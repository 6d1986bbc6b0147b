"""The Transformer, its kernels, and search over token ids."""
