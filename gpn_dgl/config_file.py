"""Reads settings from a YAML file."""

from collections.abc import Mapping
from dataclasses import Field
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from gpn_dgl.errors import GpnError, reading
from gpn_dgl.rules import checked_by
from gpn_dgl.settings import FIELDS, with_variant


class _ConfigLoader(yaml.BaseLoader):
    """Leaves each value as text for its own rule, since YAML reads `010` as 8, and refuses a repeated name."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [name.value for name, _ in node.value]
        for place, (name, _) in enumerate(node.value):
            if name.value in names[:place]:
                raise yaml.MarkedYAMLError(problem=f"{name.value!r} is given twice", problem_mark=name.start_mark)
        return super().construct_mapping(node, deep)


def read_config(path: Path, options: Mapping[str, Field[Any]] = FIELDS) -> dict[str, Any]:
    """The choices in a YAML file of `name: value` lines."""
    with reading(path):
        try:
            content = yaml.load(path.read_bytes(), _ConfigLoader) or {}
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise GpnError(f"{path}{line}: not valid YAML ({error.problem})") from error
    if not isinstance(content, dict):
        raise GpnError(f"{path} must hold lines of the form `name: value`")
    try:
        return checked_by(options, content)
    except GpnError as error:
        raise GpnError(f"{path}: {error}") from error


def layered_choices(config: str | PathLike[str] | None, given: dict[str, Any]) -> dict[str, Any]:
    """The settings in the file `config`, overridden by those `given`."""
    from_file = with_variant(read_config(Path(config).expanduser())) if config else {}
    if "preset" in given and from_file.get("preset", given["preset"]) != given["preset"]:
        # The file's other lines would override the new preset, leaving only its name.
        raise GpnError(f"{config} is for the preset {from_file['preset']}, not {given['preset']}; give one of the two")
    return from_file | given
