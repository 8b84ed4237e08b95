"""GEMM, convolution, attention and the other ops that need kernels or steps of their own."""

__all__: list[str] = []
