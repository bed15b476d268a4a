"""What a call used: which convolution back ends, Triton kernels, extensions and compiles."""
