"""Every process-wide change to torch for which it has no hook. docs/patches.md lists them."""

__all__: list[str] = []
