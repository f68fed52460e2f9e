"""Defines the interface through which the network builders read a model's weights."""

from abc import ABC, abstractmethod
from typing import TypeVar

from maskscope.interop.cuda.arrays import HostArray

Linear = tuple[HostArray, HostArray]  # as in `x @ matrix + bias`


class Weights(ABC):
    @abstractmethod
    def __getitem__(self, name: str) -> HostArray:
        """Returns the tensor of that name as float32."""

    def linear(self, name: str) -> Linear:
        """Returns the matrix and bias of a linear layer or a 1×1 convolution."""
        weight = self[f"{name}.weight"]
        return weight.reshape(len(weight), -1).T, self[f"{name}.bias"]


AnyWeights = TypeVar("AnyWeights", bound=Weights)
