"""From config files, as people type them, to checked settings."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from pollex.config.section import Section
from pollex.config.settings import DATASET_KEYS, Settings
from pollex.errors import PollexError
from pollex.text import read_text

MAX_CONFIG_BYTES = 1_000_000
MAX_CONFIG_VALUES = 100_000  # with aliases spelt out

Layer = dict[str, Any]


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the model to convert: YAML would make 8 of the subject 010."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [entry for entry in entries if entry[0].endswith((":null", ":merge"))]
        for first, entries in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_settings(files: Iterable[Path], typed: Mapping[str, Any] | None = None) -> Settings:
    """Merge the files, then what was typed on the command line; later ones win."""
    sources = {str(path): _read_layer(path) for path in files} | {"--config": typed or {}}
    merged: Layer = {}
    for source, layer in sources.items():
        try:
            merged = merge(merged, _tidy_layer(layer))
        except PollexError as error:
            raise PollexError(f"{source}: {error}") from None
    settings = _validate(merged)
    for subject in settings.overrides:
        for_subject(settings, subject)
    return settings


def read_typed(entries: Iterable[str]) -> Layer:
    """The KEY=VALUE entries of --config, each value read as in a file."""
    typed: Layer = {}
    for entry in entries:
        key, _, text = entry.partition("=")
        try:
            typed = merge(typed, {key: yaml.load(text, _TextLoader)})
        except yaml.YAMLError:
            raise PollexError(
                f"--config {entry} is not YAML. Write it as in 'files={{cam1: \"*_left\"}}'."
            ) from None
    return typed


def for_subject(settings: Settings, subject: str) -> Settings:
    """The settings with that subject's override applied."""
    if subject not in settings.overrides:
        return settings
    return changed(settings, settings.overrides[subject], f"overrides.{subject}.")


def changed(settings: Settings, layer: Mapping[str, Any], prefix: str = "") -> Settings:
    return _validate(merge(settings.model_dump(), layer), prefix)


def merge(base: Mapping[str, Any], layer: Mapping[str, Any]) -> Layer:
    merged = dict(base)
    for key, value in layer.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def nearest(name: str, known: Iterable[str]) -> str:
    """A hint for a misspelt name; empty if nothing is near."""
    by_lower = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(name.casefold(), by_lower, 1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""


def _read_layer(path: Path) -> Any:
    try:
        layer = yaml.load(read_text(path, MAX_CONFIG_BYTES), _TextLoader)
        if any(count > MAX_CONFIG_VALUES for count, _ in enumerate(_values(layer))):
            raise PollexError(f"{path} holds over {MAX_CONFIG_VALUES:,} values. Shorten it.")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise PollexError(
            f"{path}, line {line}: {error.problem}. Write each setting once as 'key: value', "
            "indent with spaces, and put a name with * or : in plain quotes."
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise PollexError(f"{path} is not a YAML file of settings: {error}") from None
    return {} if layer is None else layer


def _values(node: Any) -> Iterator[Any]:
    yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _values(child)


def _tidy_layer(layer: Any) -> Layer:
    tidy = _tidy(layer, Settings, "")
    overrides = _mapping(tidy.get("overrides"), "overrides.")
    tidy["overrides"] = {
        str(subject): _tidy(override, Settings, f"overrides.{subject}.")
        for subject, override in overrides.items()
    }
    for subject, override in tidy["overrides"].items():
        if shared := [key for key in override if key in DATASET_KEYS]:
            raise PollexError(
                f"overrides.{subject}.{shared[0]} holds for the whole dataset. Move it to the top."
            )
    return tidy


def _tidy(layer: Any, model: type[Section], prefix: str) -> Layer:
    """Spell keys and choices as the model does, and refuse a key that it does not know."""
    tidy: Layer = {}
    for typed, value in _mapping(layer, prefix).items():
        key = re.sub(r"[\s-]+", "_", str(typed).strip().casefold())
        if key not in model.model_fields:
            hint = nearest(key, model.model_fields) or _elsewhere(key)
            raise PollexError(f"{prefix}{typed} is not a setting.{hint}")
        if key in tidy:
            raise PollexError(f"{prefix}{key} is set twice. Keep one.")
        field = model.model_fields[key]
        if section := section_of(field):
            tidy[key] = _tidy(value, section, f"{prefix}{key}.")
        else:
            tidy[key] = _tidy_value(value, field.annotation)
    return tidy


def _tidy_value(value: Any, kind: Any) -> Any:
    kinds = list(_kinds(kind))
    if get_origin(kind) is tuple and Ellipsis in get_args(kind) and not isinstance(value, list):
        value = [] if value is None else [value] if isinstance(value, str | int) else value
    if isinstance(value, list):
        return [_tidy_value(item, get_args(kind)[0] if get_args(kind) else kind) for item in value]
    if not isinstance(value, str):
        return value
    # Not with three digits after the comma: 1,000 may be a thousand.
    if float in kinds and re.fullmatch(r"[+-]?(\d+,(\d{1,2}|\d{4,})|0,\d+)", value):
        return value.replace(",", ".")
    if Path in kinds:
        return str(Path(value).expanduser()) if value.strip() else None
    return next((c for c in choices(kind) if str(c).casefold() == value.strip().casefold()), value)


def choices(kind: Any) -> list[Any]:
    """The words that a setting of this type accepts."""
    return [
        word for inner in _kinds(kind) if get_origin(inner) is Literal for word in get_args(inner)
    ]


def section_of(field: FieldInfo) -> type[Section] | None:
    kind = field.annotation
    return kind if isinstance(kind, type) and issubclass(kind, Section) else None


def _kinds(kind: Any) -> Iterator[Any]:
    """A type, and every type inside it."""
    yield kind
    if get_origin(kind) is not Literal:
        for inner in get_args(kind):
            yield from _kinds(inner)


def _mapping(value: Any, prefix: str) -> Mapping[Any, Any]:
    if value is None or isinstance(value, Mapping):
        return value or {}
    raise PollexError(
        f"{prefix.rstrip('.') or 'the file'} must hold 'key: value' pairs, "
        f"with a space after each colon, not {str(value)[:60]!r}."
    )


def walk(model: type[Section], prefix: str = "") -> Iterator[tuple[str, type[Section], str]]:
    """Dotted name, owning model and key of every setting."""
    for key, field in model.model_fields.items():
        if section := section_of(field):
            yield from walk(section, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", model, key


def _elsewhere(key: str) -> str:
    """The hint for a key that is indented under the wrong section."""
    places = [name for name, _, own in walk(Settings) if key in (own, name)]
    return f" Did you mean {places[0]}, nested?" if places else " config.yaml lists them all."


def _validate(layer: Layer, prefix: str = "") -> Settings:
    try:
        return Settings.model_validate(layer)
    except ValidationError as error:
        fault = error.errors()[0]
        name = prefix + ".".join(part for part in fault["loc"] if isinstance(part, str))
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["input"] is None:
            cause = "it cannot be left empty"
        value = "" if isinstance(fault["input"], dict | None) else f" ({fault['input']!r:.60})"
        raise PollexError(
            f"The setting {name} is not possible{value}: {cause[0].lower()}{cause[1:]}. "
            "Correct it in the config."
        ) from None
