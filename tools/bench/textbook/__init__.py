"""Textbook NumPy kernels by name, written as scientists write them."""

from tools.bench.textbook import arrays, scalars, slices

KERNELS = {kernel.name: kernel for module in (arrays, slices, scalars) for kernel in module.KERNELS}
