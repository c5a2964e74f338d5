"""Configs: nested settings in YAML files, before they are validated."""

import copy
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from foldlab.base.errors import UserError, one_line
from foldlab.base.files import read_text

type Config = dict[str, Any]
MAX_YAML_BYTES, MAX_YAML_VALUES = 1 << 20, 1_000_000


class _Loader(yaml.SafeLoader):
    """Reads `1e-3` as a number, as YAML 1.2 and people do, and refuses a key that is given twice."""

    def construct_document(self, node: yaml.Node) -> Any:
        @cache
        def count(part: Any) -> int:
            inner = part if isinstance(part, tuple) else part.value
            return 1 if isinstance(inner, str) else 1 + sum(map(count, inner))

        # Aliases of aliases let a few lines stand for billions of values.
        if count(node) > MAX_YAML_VALUES:
            raise yaml.YAMLError(f"its aliases stand for more than {MAX_YAML_VALUES:,} values, the limit")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def parse_yaml(text: str, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except Exception as error:  # A tag that does not suit its value raises whatever its constructor does.
        raise UserError(f"{source} is not valid YAML: {one_line(error)}") from error


def read_yaml(path: Path) -> Config:
    values = parse_yaml(read_text(path, MAX_YAML_BYTES), path)
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold `key: value` lines.")
    return values


def get_key(config: Config, key: str) -> Any:
    """By a dotted key, or None."""
    value: Any = config
    for part in key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def set_key(config: Config, key: str, value: Any) -> None:
    section, _, last = key.rpartition(".")
    (get_key(config, section) if section else config)[last] = value


def override(config: Config, text: str, fixed: tuple[str, ...] = ()) -> str:
    """Apply `KEY=VALUE` to a setting that exists and is in no `fixed` section, and return the key."""
    key, equals, value = (part.strip() for part in text.partition("="))
    section = get_key(config, key.rpartition(".")[0]) if "." in key else config
    if not equals:
        raise UserError(f"--set {text}: write KEY=VALUE, such as optim.lr=0.002.")
    if not isinstance(section, dict) or key.rpartition(".")[2] not in section or key.startswith(fixed):
        known = ", ".join(section if isinstance(section, dict) else config)
        raise UserError(f"--set {key}: the recipe has no such setting. Beside it are: {known}.")
    if isinstance(get_key(config, key), dict):
        raise UserError(f"--set {key}: that is a section. Set its keys one by one: {', '.join(get_key(config, key))}.")
    set_key(config, key, parse_yaml(value, f"--set {text}"))
    return key


def find_yaml(name_or_file: str | Path, built_in: Path, kind: str) -> Path:
    """The file of a built-in name, or else the user's own file."""
    names = {path.stem: path for path in sorted(built_in.glob("*.yaml"))}
    path = names.get(str(name_or_file).lower(), Path(name_or_file))
    if not os.path.isfile(path):  # noqa: PTH113  Unlike Path's, it takes a name that is too long.
        raise UserError(f"There is no {kind} {str(name_or_file)!r}. Give a YAML file, or one of: {', '.join(names)}.")
    return path


def merge(base: Config, changes: Config) -> Config:
    merged = copy.deepcopy(base)
    for key, value in changes.items():
        if not isinstance(merged.get(key), dict):
            merged[key] = copy.deepcopy(value)
        elif isinstance(value, dict):
            merged[key] = merge(merged[key], value)
        elif value is not None:
            raise UserError(f"The setting {key} must be a section of `key: value` lines, not {value!r}.")
    return merged
