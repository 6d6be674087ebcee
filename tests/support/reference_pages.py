"""The public names, as the pages of docs/reference list them, and what their docstrings say."""

import dataclasses
import inspect
import re
import typing
from pkgutil import resolve_name

import griffe
import yaml
from pydantic import BaseModel

from support.environments import ROOT

_DIRECTIVE = re.compile(r"^::: (\S+)\n((?:    .*\n)*)", re.MULTILINE)
_NAMING_SECTIONS = ("parameters", "other parameters", "attributes")


def public_names():
    """Each dotted name with its object. A module stands for its `__all__`, and a class brings its methods."""
    names = {}
    for path in sorted((ROOT / "docs" / "reference").glob("*.md")):
        for name, settings in _DIRECTIVE.findall(path.read_text(encoding="utf-8")):
            found = resolve_name(name)
            members = (yaml.safe_load(settings) or {}).get("options", {}).get("members")
            exported = [f"{name}.{each}" for each in getattr(found, "__all__", ())]
            for dotted in exported if inspect.ismodule(found) else [name]:
                names[dotted] = resolve_name(dotted)
                names |= {f"{dotted}.{key}": value for key, value in _methods(names[dotted], members).items()}
    return names


def _methods(owner, shown):
    if not inspect.isclass(owner) or typing.is_typeddict(owner):
        return {}
    if shown is None:
        shown = [key for key in vars(owner) if not key.startswith("_") or key == "__call__"]
    members = {key: getattr(owner, key) for key in shown or () if key not in _fields(owner)}
    return {key: value for key, value in members.items() if inspect.isroutine(value) or is_property(value)}


def is_property(value):
    return isinstance(value, property) or type(value).__name__ == "cached_property"


def _fields(owner):
    if issubclass(owner, BaseModel):
        return list(owner.model_fields)
    if dataclasses.is_dataclass(owner):
        return [field.name for field in dataclasses.fields(owner) if not field.name.startswith("_")]
    return list(getattr(owner, "_fields", ()))


def _signature(value):
    """The parameters of a function, or of a constructor that a class of ours wrote."""
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isroutine(function) or not getattr(function, "__module__", "").startswith("mveb_sdk"):
        return []
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def parameters_of(value):
    """The names that a function takes, or the fields or parameters of a class."""
    if inspect.isclass(value) and _fields(value):
        return _fields(value)
    return [parameter.name for parameter in _signature(value) if not parameter.name.startswith("_")]


def options_of(value):
    """The keywords behind `**options: Unpack[...]`."""
    hints = [each.annotation for each in _signature(value) if each.kind is each.VAR_KEYWORD]
    kinds = [kind for hint in hints for kind in typing.get_args(hint) if typing.is_typeddict(kind)]
    return [key for kind in kinds for key in kind.__annotations__]


def sections_of(value):
    """The parsed sections of a docstring, by their kind."""
    parsed = griffe.Docstring(inspect.getdoc(value) or "").parse("numpy", warnings=False)
    return {section.kind.value: section.value for section in reversed(parsed)}


def described_in(value, kinds=_NAMING_SECTIONS):
    """The names that a docstring describes in these sections."""
    sections = sections_of(value)
    return {entry.name.lstrip("*") for kind in kinds for entry in sections.get(kind, ()) if entry.description}
