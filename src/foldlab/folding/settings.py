"""What a model's settings are made of. They only state their limits, which the runner enforces before a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self, dataclass_transform

type Config = Mapping[str, Any]
"""A resolved recipe, which every hook is given."""


@dataclass_transform(frozen_default=True)
class Section:
    """A subclass is a frozen dataclass. A built-in model names its sections of a recipe as `Settings`."""

    __pydantic_config__: ClassVar = {"allow_inf_nan": False}

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True)

    @classmethod
    def of(cls, cfg: Config) -> Self:
        """From values that have been validated."""
        values = {
            own.name: own.default.of(cfg[own.name]) if isinstance(own.default, Section) else cfg[own.name]
            for own in fields(cls)  # type: ignore[arg-type]
            if own.name in cfg
        }
        return cls(**values)


def bounded[Value](default: Value, **limits: float) -> Value:
    """A setting with the limits `ge`, `gt`, `le`, `lt` or `multiple_of`."""
    return field(default=default, metadata=limits)
