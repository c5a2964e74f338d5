"""The errors that a user can cause and cure, and the wording of messages."""

import re
import shlex
import sys


class UserError(ValueError):
    """A mistake in the input or the request. The message names the file or key, and the cure."""


class AlreadyFinished(UserError):
    """The output exists and is complete."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def one_line(error: Exception) -> str:
    """Another library's message, to be part of ours."""
    return " ".join(str(error).split())


def missing_program(purpose: str, package: str) -> UserError:
    return UserError(
        f"{purpose} needs {package}, which is not on the PATH. On Debian or Ubuntu, run: apt-get install {package}"
    )


def missing_extra(purpose: str, extra: str) -> UserError:
    """The command names the extra's own packages, so it works however foldlab was installed."""
    from importlib.metadata import requires

    listed = (line.partition(";") for line in requires("foldlab") or ())
    packages = [package.strip() for package, _, marker in listed if re.search(rf"extra == .{extra}.$", marker)]
    command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
    return UserError(f'{purpose} needs the "{extra}" extra. Run: {command}')


class Stopped(BaseException):
    """A signal ended training at a saved step."""

    def __init__(self, signal: int, step: int) -> None:
        super().__init__(f"Stopped at step {step}, with everything saved. Run the same command to continue.")
        self.signal = signal


def is_out_of_memory(error: BaseException | None) -> bool:
    """Also where it lies behind another error. PyTorch raises a `RuntimeError` for it."""
    if error is None:
        return False
    by_torch = isinstance(error, RuntimeError) and re.search(
        "can't allocate memory|out of memory|bad_alloc", str(error)
    )
    return isinstance(error, MemoryError) or bool(by_torch) or is_out_of_memory(error.__cause__)


def explain(error: Exception) -> str | None:
    """The message for a failure that the user can cure. Any other is a fault of foldlab's."""
    if is_out_of_memory(error):
        return (
            "There is not enough memory. Close other programs, or use shorter chains, fewer rows or a smaller "
            "data.batch_size. The same command continues where this one stopped."
        )
    if isinstance(error, OSError):
        return f"{error}. Once that is put right, the same command continues."
    return str(error) if isinstance(error, UserError) else None
