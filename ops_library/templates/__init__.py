"""General kernels that take scalar functions, and the parts of GEMM-like ones."""

__all__: list[str] = []
