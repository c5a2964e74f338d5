"""The part of a recipe that a built-in model owns."""

from typing import Self

from foldlab.base.settings import Config, Settings


class Sections(Settings):
    """A built-in module names its own as `Protocol`. A recipe may hold no other setting, besides the runner's."""

    @classmethod
    def of(cls, cfg: Config) -> Self:
        return cls.parse({name: cfg[name] for name in cls.model_fields if name in cfg}, "The recipe")
