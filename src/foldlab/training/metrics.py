"""The training log: a line of JSON for each step, and TensorBoard on request."""

import json
import math
import os
from pathlib import Path

from foldlab.base.errors import missing_extra

METRICS, TENSORBOARD = "metrics.jsonl", "tensorboard"


def require_tensorboard() -> None:
    try:
        import tensorboard  # noqa: F401
    except ImportError as error:
        raise missing_extra("TensorBoard", "tensorboard") from error


class MetricsLog:
    """Continues at `offset` bytes, dropping whatever a killed run logged after its last saved state."""

    def __init__(self, folder: Path, step: int, offset: int, tensorboard: bool) -> None:
        self._board = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(folder / TENSORBOARD), purge_step=step + 1 if step else None)
        self._stream = (folder / METRICS).open("ab")
        self._stream.truncate(min(offset, self._stream.tell()))

    def write(self, step: int, values: dict[str, float]) -> None:
        # Strict JSON has no NaN, which a diagnostic beside a finite loss may still be.
        strict = {name: value if math.isfinite(value) else None for name, value in values.items()}
        self._stream.write(json.dumps({"step": step, **strict}, allow_nan=False).encode() + b"\n")
        self._stream.flush()
        self.plot("train", step, values)

    def plot(self, group: str, step: int, values: dict[str, float]) -> None:
        if self._board:
            for name, value in values.items():
                self._board.add_scalar(f"{group}/{name}", value, step)

    def sync(self) -> int:
        """Put the log on disk, and return the offset to continue from."""
        os.fsync(self._stream.fileno())
        return os.fstat(self._stream.fileno()).st_size

    def close(self) -> None:
        self._stream.close()
        if self._board:
            self._board.close()
