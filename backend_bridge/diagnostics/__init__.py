"""The part of `ocl-tune check` that goes through torch."""
