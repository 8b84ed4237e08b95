"""A tensor descriptor that is made on the host."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ocl_dsl.errors import ArgumentError
from ocl_dsl.language.pointers.descriptors import Form, tensor_descriptor


@dataclass
class TensorDescriptor:
    """As an argument, it is what `tl.make_tensor_descriptor` would make."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    @staticmethod
    def from_tensor(
        tensor: Any, block_shape: Sequence[int], padding: str = "zero"
    ) -> "TensorDescriptor":
        """A descriptor of a whole torch tensor."""
        return TensorDescriptor(tensor, tensor.shape, tensor.stride(), block_shape, padding)

    def as_tuple(self) -> tensor_descriptor:
        if not len(self.shape) == len(self.strides) == len(self.block_shape):
            raise ArgumentError(
                "a descriptor's shape, strides and block_shape must be of one length"
            )
        form = Form(tuple(self.block_shape), self.padding)
        return tensor_descriptor(self.base, tuple(self.shape), tuple(self.strides), form)
