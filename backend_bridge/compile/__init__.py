"""The "ocl" backend of `torch.compile`."""

# First, because importing Dynamo imports some of these modules in turn.
import torch._dynamo  # noqa: F401

__all__: list[str] = []
