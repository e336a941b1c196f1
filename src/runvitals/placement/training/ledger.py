"""The bytes of the tensors that are alive, after each operation of a step.

torch's own MemTracker keeps a single peak. That cannot be scaled to more layers or divided over
GPUs, since either moves the peak to another moment.
"""

import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from runvitals.placement.training.ways import Moment


class _Stretch(NamedTuple):
    start: int  # its first moment
    times: int


class Ledger(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, ignored: Iterable[torch.Tensor]) -> None:
        super().__init__()
        self.moments = [Moment(0, 0)]
        self._known = weakref.WeakSet(each.untyped_storage() for each in ignored)
        self._live = self._gradients = 0
        self._stretch = _Stretch(0, 1)
        self._frees_every_copy = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        for each in tree_leaves(result):
            if torch.is_tensor(each) and (storage := each.untyped_storage()) not in self._known:
                self._known.add(storage)
                self._live += storage.nbytes()
                weakref.finalize(storage, self._free, storage.nbytes(), self._stretch.times)
        self.moments.append(Moment(self._live, self._gradients))
        return result

    def repeat(self, times: int) -> None:
        """What happens from now until the next call counts as if it happened `times` times."""
        first, more = self.moments[self._stretch.start], self._stretch.times - 1
        live = (self._live - first.activations) * more
        gradients = (self._gradients - first.gradients) * more
        # Each round adds as much as the one before, so the peak is in the first or in the last.
        first_round = self.moments[self._stretch.start :] if more else []
        self.moments += [Moment(a + live, g + gradients) for a, g in first_round]
        self._live += live
        self._gradients += gradients
        self._stretch = _Stretch(len(self.moments), times)
        self.moments.append(Moment(self._live, self._gradients))

    def take_gradient(self, parameter: torch.Tensor) -> None:
        """Gradients are counted apart, since sharding divides them."""
        self._gradients += parameter.nbytes
        parameter.grad = None

    def clear_autocast_cache(self) -> None:
        """It holds the weights of all rounds of a repeated layer, and frees them at once."""
        self._frees_every_copy = True
        torch.clear_autocast_cache()
        self._frees_every_copy = False

    def _free(self, count: int, copies: int) -> None:
        self._live -= count * (copies if self._frees_every_copy else 1)
