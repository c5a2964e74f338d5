"""Settings, and the one place where any are validated."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from foldlab.base.errors import UserError

_adapter = cache(TypeAdapter)


class Settings(BaseModel):
    """Frozen, and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of_options(cls, options: Mapping[str, object]) -> Self:
        """From those of a command's options that are settings and were given."""
        given = {name: options[name] for name in cls.model_fields if options.get(name) is not None}
        return validate(cls, given, "The options")


def validate[Schema](
    schema: type[Schema], values: Any, source: object, extra: Literal["forbid", "ignore"] | None = None
) -> Schema:
    """`values` as a `Settings` or a dataclass. A fault names `source` and the key."""
    try:
        return _adapter(schema).validate_python(values, extra=extra)  # type: ignore[arg-type]
    except ValidationError as error:
        raise UserError(f"{source}: {'; '.join(_describe(fault, values) for fault in error.errors())}.") from error


def _describe(fault: Mapping[str, Any], values: Any) -> str:
    key = ".".join(map(str, fault["loc"])) or "the content"
    if fault["type"] not in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{key}: {fault['msg']}"
    for part in fault["loc"][:-1]:
        values = values[part]
    others = ", ".join(str(name) for name in values if name != fault["loc"][-1])
    return f"{key} is an unknown key" + (f", beside {others}" if others else "")
