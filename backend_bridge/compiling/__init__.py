"""The "ocl" backend of `torch.compile`."""
