"""Grows a network as objects are added, and says how many fit when memory runs out."""

from maskscope.interop.system.errors import CudaError, UnavailableError
from maskscope.models.nn.workspace import Workspace
from maskscope.models.sam2.network import Network

_RESULTS = 8  # copies of an object's logits that are on their way to the screen, at most
_SPARE_BYTES = 32 << 20  # for whatever else is allocated late


class Capacity:
    def __init__(self, network: Network, space: Workspace) -> None:
        self._network, self._space, self._objects = network, space, 1

    def reserve(self, objects: int) -> None:
        """Makes room for that many objects. If it raises, those that fit can still be tracked."""
        try:
            while self._objects < objects:
                results = _RESULTS * (self._objects + 1) * self._network.shown[0].nbytes
                with self._space.keeping_free(_SPARE_BYTES + results):
                    self._network.add_bank()
                self._objects += 1
        except CudaError as error:
            if not error.is_out_of_memory:
                raise
            raise UnavailableError(
                f"The GPU's memory holds {self._objects} of the {objects} objects. Remove some, "
                "close other programs that use it, or choose a smaller size, or the CPU."
            ) from error
