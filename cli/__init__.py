"""The `ocl-tune` command."""
