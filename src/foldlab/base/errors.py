"""The errors that a user can cause and cure."""


class UserError(ValueError):
    """A mistake in the input or the request. The message names the file or key, and the cure."""


class AlreadyFinished(UserError):
    """The output exists and is complete."""


def missing_program(purpose: str, package: str) -> UserError:
    return UserError(
        f"{purpose} needs {package}, which is not on the PATH. On Debian or Ubuntu, run: apt-get install {package}"
    )


def missing_extra(purpose: str, extra: str) -> UserError:
    return UserError(f'{purpose} needs the "{extra}" extra. In the foldlab clone, run: pip install ".[{extra}]"')


class Stopped(BaseException):
    """A signal ended training at a saved step."""

    def __init__(self, signal: int, step: int) -> None:
        super().__init__(f"Stopped at step {step}, with everything saved. Run the same command to continue.")
        self.signal = signal
