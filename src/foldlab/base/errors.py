"""The errors that a user can cause and cure."""


class UserError(ValueError):
    """A mistake in the input or the request. The message names the file or key, and the cure."""


class AlreadyFinished(UserError):
    """The output exists and is complete."""


def missing_extra(purpose: str, extra: str) -> UserError:
    return UserError(f'{purpose} needs the "{extra}" extra. In the foldlab clone, run: pip install ".[{extra}]"')
