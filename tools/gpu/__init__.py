"""Checks the CUDA kernels on a GPU: `tools/dev check-gpu`."""
