"""config.yaml, its schema and its manual page, written from the settings model.

After a change of the model, run `python -m pollex.config.manual` at the top of the source tree.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from pollex.config.loading import choices, section_of, walk
from pollex.config.section import Section
from pollex.config.settings import SUBJECT_KEYS, Settings

COMMENT_COLUMN = 32
CONFIG_HEADER = """\
# Every setting, with its default. A name ends in its unit: _s, _mm, _px, _hz, _uv.
# A file given with --configfile needs to hold only what differs.
"""
MANUAL_HEADER = f"""\
# Settings

Settings come from `config.yaml`, then from each `--configfile`, then from `--config`, where they
are nested as in the file: `--config subjects=sub-01 'epochs={{tmin_s: -2}}'`. Later ones win. An
unknown key or an impossible value stops the run before any job starts. In `files`, `*` is any text.
In `tracking`, every camera takes the keys of `cam1`. This page is generated from the code.

`overrides` changes settings for one subject, session or run, and the nearest wins. The folders and
`subjects` hold for the whole dataset, and these for a whole subject:
{", ".join(f"`{key}`" for key in SUBJECT_KEYS)}.

| Setting | Default | Meaning |
| --- | --- | --- |
"""


def default_config() -> str:
    return "\n".join([CONFIG_HEADER, *_config_lines(Settings, "")]) + "\n"


def manual_page() -> str:
    rows = [
        f"| `{name}` | `{_default(model.model_fields[key])}` | {_meaning(model, key)} |\n"
        for name, model, key in sorted(walk(Settings), key=lambda entry: "." in entry[0])
        if not name.startswith("tracking.cam2.")  # the same as for cam1
    ]
    return MANUAL_HEADER + "".join(rows)


def generated_files() -> dict[str, str]:
    return {
        "config.yaml": default_config(),
        "docs/settings.md": manual_page(),
        "workflow/schemas/config.schema.json": json.dumps(_schema(), indent=1) + "\n",
    }


def _schema() -> dict[str, Any]:
    schema = Settings.model_json_schema()
    for model in {model for _, model, _ in walk(Settings)}:
        entries = schema["$defs"].get(model.__name__, schema)["properties"]
        for key, entry in entries.items():
            if meaning := model.meaning(key):
                entries[key] = dict(sorted((entry | {"description": meaning}).items()))
    return schema


def _config_lines(model: type[Section], indent: str) -> Iterator[str]:
    for key, field in model.model_fields.items():
        section = section_of(field)
        if not indent and (section or key == "user"):
            yield ""
        entry = f"{indent}{key}:" if section else f"{indent}{key}: {_default(field)}"
        comment = _summary(section) if section and not model.meaning(key) else _meaning(model, key)
        yield f"{entry:<{COMMENT_COLUMN}}  # {comment}"
        if section:
            yield from _config_lines(section, indent + "  ")


def _default(field: FieldInfo) -> str:
    value: Any = to_jsonable_python(field.get_default(call_default_factory=True))
    return yaml.safe_dump([value], default_flow_style=True, width=1000).strip()[1:-1]


def _meaning(model: type[Section], key: str) -> str:
    text = model.meaning(key)
    options = list(map(str, choices(model.model_fields[key].annotation)))
    if not all(option in text for option in options):
        text += f" One of: {', '.join(options)}." if len(options) > 1 else f" Or: {options[0]}."
    return text.replace("|", "/")


def _summary(section: type[Section]) -> str:
    return (section.__doc__ or "").strip().splitlines()[0]


if __name__ == "__main__":
    for file, content in generated_files().items():
        Path(file).write_text(content, encoding="utf-8")
