"""The device that this process computes on, and its peers under torchrun."""

import os
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import distributed

from foldlab.base.errors import UserError, plural
from foldlab.base.launching import world_size
from foldlab.base.memory import keep_freed_memory


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def gather[Item](self, item: Item) -> list[Item]:
        """Every process's item, for every process. It also makes them wait for each other."""
        items = [item] * self.size
        if self.size > 1:
            distributed.all_gather_object(items, item)
        return items

    @contextmanager
    def shared[Item](self, context: AbstractContextManager[Item]) -> Iterator[Item]:
        """The first process enters the context, and all get what it gives."""
        with context if self.is_main else nullcontext() as item:
            yield cast(Item, self.gather(item)[0])

    def describe(self) -> str:
        name = (
            torch.cuda.get_device_name(self.device)
            if self.device.type == "cuda"
            else f"CPU, {plural(torch.get_num_threads(), 'thread')}"
        )
        return name if self.size == 1 else f"{self.size} × {name}"

    def place[Batch: Mapping[str, object]](self, batch: Batch) -> Batch:
        """The batch on the device. From pinned memory the copy does not make the host wait."""
        if self.device.type == "cpu":
            return batch
        placed = {
            key: value.pin_memory().to(self.device, non_blocking=True) if isinstance(value, torch.Tensor) else value
            for key, value in batch.items()
        }
        return cast(Batch, placed)


def pick_device(name: str) -> torch.device:
    """`auto` is this process's GPU if there is one, and otherwise the CPU."""
    kind, _, index = name.lower().partition(":")
    if kind not in ("auto", "cpu", "cuda") or (index and not index.isdigit()):
        raise UserError(f"There is no device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if kind == "cpu" or (kind == "auto" and not torch.cuda.is_available()):
        keep_freed_memory()
        return torch.device("cpu")
    number = int(index or os.environ.get("LOCAL_RANK", "0"))
    if number >= torch.cuda.device_count():
        raise UserError(
            f"PyTorch sees {torch.cuda.device_count()} GPUs, so there is no cuda:{number}. Pass --device cpu."
        )
    return torch.device("cuda", number)


@contextmanager
def using_device(name: str) -> Iterator[World]:
    """Models draw from the global generators, which foldlab seeds. The caller gets them back, and its GPU too."""
    device, states = pick_device(name), (random.getstate(), np.random.get_state())
    gpus = [device.index] if device.type == "cuda" else []
    try:
        with torch.cuda.device(device) if gpus else nullcontext(), torch.random.fork_rng(gpus):
            yield World(device)
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


@contextmanager
def join_world(device_name: str) -> Iterator[World]:
    with using_device(device_name) as alone:
        if world_size() == 1:
            yield alone
            return
        distributed.init_process_group("nccl" if alone.device.type == "cuda" else "gloo")
        try:
            yield World(alone.device, distributed.get_rank(), distributed.get_world_size())
        finally:
            distributed.destroy_process_group()
