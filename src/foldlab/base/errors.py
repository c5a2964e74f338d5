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
