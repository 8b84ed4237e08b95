"""Factorisations and solvers. Each halves a batch of matrices, so that GEMM does the most work."""

__all__: list[str] = []
