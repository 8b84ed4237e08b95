"""The typing rules: values, promotion, broadcasting and operators."""

__all__: list[str] = []
