"""From config files, as people type them, to checked settings.

Each file is a layer. A layer is read as text, spelt as the model spells it (`_tidy`), merged over
the layers before it, and only then converted and checked.
"""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from pollex.config.section import CAMERA_NAME, CameraSection, Section
from pollex.config.settings import DATASET_KEYS, SUBJECT_KEYS, Settings
from pollex.errors import PollexError
from pollex.text import folded, read_text

MAX_CONFIG_BYTES = 1_000_000
MAX_CONFIG_VALUES = 100_000  # with aliases spelt out

Layer = dict[str, Any]


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the model to convert: YAML would make 8 of the subject 010."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        mapping = super().construct_mapping(node, deep)
        for key, value in node.value:
            if key.value == "user":  # no model converts these, so they are plain YAML
                try:
                    mapping["user"] = yaml.SafeLoader("").construct_document(value)
                except (ValueError, KeyError, AttributeError):
                    problem = "a value under user is not of the type that its form or tag says"
                    raise yaml.MarkedYAMLError(None, None, problem, key.start_mark) from None
        return mapping


for _tag in ("bool", "int", "float", "timestamp", "binary", "value"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def load_settings(files: Iterable[Path], typed: Mapping[str, Any] | None = None) -> Settings:
    """Merge config files into checked settings.

    Parameters
    ----------
    files
        YAML files; a later one wins.
    typed
        Settings that win over all files, as `read_typed` gives them.
    """
    sources = {str(path): _read_layer(path) for path in files} | {"--config": typed or {}}
    merged: Layer = {}
    for source, layer in sources.items():
        try:
            merged = merge(merged, _tidy_layer(layer))
        except PollexError as error:
            raise PollexError(f"{source}: {error}") from None
    settings = _validate(merged)
    for place in settings.overrides:
        settings_for(settings, place)
    return settings


def read_typed(entries: Iterable[str]) -> Layer:
    """The KEY=VALUE entries of --config, each value read as in a file."""
    typed: Layer = {}
    for entry in entries:
        key, _, text = entry.partition("=")
        try:
            typed = merge(typed, yaml.load(f"{key}: {text}", _TextLoader))
        except (yaml.YAMLError, AttributeError):
            raise PollexError(
                f"--config {entry} is not YAML. Write it as in 'files={{cam1: \"*_left\"}}'."
            ) from None
    return typed


def settings_for(settings: Settings, place: str) -> Settings:
    """The settings of one subject, session or run; the nearest override wins.

    Parameters
    ----------
    settings
        Those of the dataset.
    place
        Its folders under `data_dir`, such as "sub-01" or "sub-01/ses-1/run-2".
    """
    path = f"{folded(place)}/"
    above = [key for key in settings.overrides if path.startswith(f"{folded(key)}/")]
    for key in sorted(above, key=len):
        settings = changed(settings, settings.overrides[key], f"overrides.{key}.")
    return settings


def changed(settings: Settings, layer: Mapping[str, Any], prefix: str = "") -> Settings:
    """The settings with `layer` merged over them. `prefix` names the layer in a message."""
    return _validate(merge(settings.model_dump(), layer), prefix)


def merge(base: Mapping[str, Any], layer: Mapping[str, Any]) -> Layer:
    """Nested mappings are merged key by key; any other value of `layer` replaces that of `base`."""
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
    overrides: Layer = {}
    for typed, override in tidy.get("overrides", {}).items():
        place = "/".join(name.strip() for name in re.split(r"[/\\]", str(typed)) if name.strip())
        if place in overrides:
            raise PollexError(f"overrides.{place} is set twice. Keep one.")
        overrides[place] = _tidy(override, Settings, f"overrides.{place}.")
        subject, is_part, _ = place.partition("/")
        for key in overrides[place]:
            name = f"overrides.{place}.{key}"
            if key in DATASET_KEYS:
                raise PollexError(f"{name} holds for the whole dataset. Move it to the top.")
            if is_part and key in SUBJECT_KEYS:
                raise PollexError(
                    f"{name} holds for all of a subject's runs. Move it to overrides.{subject}."
                )
    return tidy | {"overrides": overrides}


def _tidy(layer: Any, model: type[Section], prefix: str) -> Layer:
    """Spell keys and choices as the model does, and refuse a key that it does not know."""
    tidy: Layer = {}
    for typed, value in _mapping(layer, prefix).items():
        key = re.sub(r"[\s-]+", "_", str(typed).strip().casefold())
        is_camera = issubclass(model, CameraSection) and re.fullmatch(CAMERA_NAME, key)
        field = model.model_fields.get("cam1" if is_camera else key)
        if field is None:
            hint = nearest(key, model.model_fields) or _elsewhere(key)
            hint = hint or " config.yaml lists them all; keys of your own go under user."
            raise PollexError(f"{prefix}{typed} is not a setting.{hint}")
        if key in tidy:
            raise PollexError(f"{prefix}{key} is set twice. Keep one.")
        if section := section_of(field):
            tidy[key] = _tidy(value, section, f"{prefix}{key}.")
        elif get_origin(field.annotation) is dict:
            tidy[key] = dict(_mapping(value, f"{prefix}{key}."))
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
        return _expand_home(value) if value.strip() else None
    return next((c for c in choices(kind) if str(c).casefold() == value.strip().casefold()), value)


def _expand_home(path: str) -> str:
    expanded = os.path.expanduser(path)  # noqa: PTH111  (Path's raises a bare RuntimeError)
    if expanded.startswith("~"):
        raise PollexError(f"{path} names a home folder that does not exist. Write the path out.")
    return expanded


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
    return f" Did you mean {places[0]}, nested?" if places else ""


def _validate(layer: Layer, prefix: str = "") -> Settings:
    try:
        return Settings.model_validate(layer)
    except ValidationError as error:
        faults = error.errors()
    name, value = _setting_at(layer, faults[0]["loc"])
    # A setting with several forms has a fault for each. One in our own words says the most.
    own = [fault for fault in faults if _setting_at(layer, fault["loc"])[0] == name]
    fault = max(own, key=lambda fault: (fault["type"] == "value_error", len(fault["loc"])))
    cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if fault["input"] is None:
        cause = "it cannot be left empty"
    elif fault["type"] in ("missing", "too_long", "too_short", "tuple_type"):
        cause = "it needs a list [in, brackets] of the right length"
    shown = "" if isinstance(value, dict | None) else f" ({value!s:.60})".replace("'", "")
    meanings = {known: model.meaning(key) for known, model, key in walk(Settings)}
    meaning = meanings.get(re.sub(rf"\.{CAMERA_NAME}\b", ".cam1", name))
    raise PollexError(
        f"The setting {prefix}{name} is not possible{shown}: {cause[0].lower()}{cause[1:]}. "
        f"Correct it in the config.{f' It means: {meaning}' if meaning else ''}"
    )


def _setting_at(layer: Layer, location: Iterable[str | int]) -> tuple[str, Any]:
    """The dotted name and the value of the setting in which pydantic's `location` lies."""
    keys: list[str] = []
    value: Any = layer
    for key in location:
        if not isinstance(value, Mapping) or key not in value:
            break
        keys.append(str(key))
        value = value[key]
    return ".".join(keys), value
