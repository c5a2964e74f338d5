"""Noticing trainable weights that change anywhere but in the counted optimizer steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from foldlab.base.errors import UserError


class Disqualified(UserError):
    pass


class WeightGuard:
    """A weight is trainable if the optimizer holds it or a gradient reaches it, which leaves averaged copies free.

    Without an optimizer, every weight that requires a gradient counts. Values are compared, since an update through
    `.data` leaves no other trace.
    """

    def __init__(self, model: nn.Module, optimizer: Any | None = None) -> None:
        self._model = model
        held = {id(weight) for group in getattr(optimizer, "param_groups", []) for weight in group["params"]}
        weights = {
            name: weight for name, weight in model.named_parameters() if weight.requires_grad or id(weight) in held
        }
        self._sizes = {name: weight.numel() for name, weight in weights.items()}
        self._trainable = {name for name, weight in weights.items() if optimizer is None or id(weight) in held}
        for name in weights.keys() - self._trainable:
            weights[name].register_hook(partial(self._note_gradient, name))
        self.accept()

    def accept(self) -> None:
        """The weights as they are now are legitimate."""
        self._accepted = self._values()

    def compare(self, when: str) -> Callable[[], None]:
        """Compare now, on the device. The returned function reads the answer, and raises if a weight changed."""
        same = torch.isclose(self._values(), self._accepted, rtol=0, atol=0, equal_nan=True)

        def verdict() -> None:
            parts = {} if same.all() else dict(zip(self._sizes, same.split(list(self._sizes.values())), strict=True))
            if changed := [name for name, part in parts.items() if name in self._trainable and not part.all()]:
                raise _disqualified(f"{changed[0]} changed {when}")

        return verdict

    def _note_gradient(self, name: str, _: Tensor) -> None:
        self._trainable.add(name)

    def _values(self) -> Tensor:
        weights = dict(self._model.named_parameters())
        for name, size in self._sizes.items():
            if name not in weights or weights[name].numel() != size:
                raise _disqualified(f"{name} was removed or resized")
        return torch.cat([weights[name].detach().flatten() for name in self._sizes] or [torch.zeros(0)])


def _disqualified(fact: str) -> Disqualified:
    return Disqualified(
        f"The run is disqualified: the trainable weight {fact}. Only the optimizer's step may change it; "
        "keep averages and other state in buffers."
    )
