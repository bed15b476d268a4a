"""CUDA graphs: capturing them, saying why that failed, and what they cost."""
