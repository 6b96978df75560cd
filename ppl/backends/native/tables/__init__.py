"""Tables of checkpoints in machine code, and kernels compiled against them."""
