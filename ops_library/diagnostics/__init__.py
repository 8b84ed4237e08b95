"""What `ocl-tune` runs on a device: standard shapes, reference checks and the roofline."""

__all__: list[str] = []
