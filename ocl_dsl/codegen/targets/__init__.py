"""All that is particular to one vendor's hardware or driver, in a module for each."""

__all__: list[str] = []
