"""Numba (`_cpu`) and Triton (`_cuda`) versions of the stages defined in the package above."""
