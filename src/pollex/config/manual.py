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

Settings come from `config.yaml`, then from each `--configfile`, then from `--config`; later ones
win. An unknown key or an impossible value stops the run before any job starts. A name ends in its
unit. Keys for rules of your own go under `user`.

`overrides` changes settings for one subject, session or run, named by its folders. The nearest
wins. `data_dir`, `results_dir` and `subjects` hold for the whole dataset, and
{", ".join(f"`{key}`" for key in SUBJECT_KEYS)} for a whole subject.

```yaml
calibration:
  board:
    corners: [9, 6]
    square_mm: 14
overrides:
  sub-02:
    hand: left
  sub-03/ses-1/run-2:
    skip: true
```

This page is generated from the settings model, by `python -m pollex.config.manual`.
"""


def default_config() -> str:
    return "\n".join([CONFIG_HEADER, *_config_lines(Settings, "")]) + "\n"


def manual_page() -> str:
    rows: dict[str, list[str]] = {"": []}
    for name, model, key in walk(Settings):
        field = model.model_fields[key]
        row = f"| `{name}` | `{_default(field)}` | {_meaning(field)} |"
        rows.setdefault(name.rpartition(".")[0].split(".")[0], []).append(row)
    lines = [MANUAL_HEADER]
    for key, table in rows.items():
        section = section_of(Settings.model_fields[key]) if key else None
        lines += [f"## {key}", "", _summary(section), ""] if section else ["## General", ""]
        lines += ["| Setting | Default | Meaning |", "| --- | --- | --- |", *table, ""]
    return "\n".join(lines)


def generated_files() -> dict[str, str]:
    return {
        "config.yaml": default_config(),
        "docs/settings.md": manual_page(),
        "workflow/schemas/config.schema.json": json.dumps(Settings.model_json_schema(), indent=1)
        + "\n",
    }


def _config_lines(model: type[Section], indent: str) -> Iterator[str]:
    for key, field in model.model_fields.items():
        section = section_of(field)
        if not indent and (section or key == "user"):
            yield ""
        entry = f"{indent}{key}:" if section else f"{indent}{key}: {_default(field)}"
        comment = _summary(section) if section and not field.description else _meaning(field)
        yield f"{entry:<{COMMENT_COLUMN}}  # {comment}"
        if section:
            yield from _config_lines(section, indent + "  ")


def _default(field: FieldInfo) -> str:
    value: Any = to_jsonable_python(field.get_default(call_default_factory=True))
    return yaml.safe_dump([value], default_flow_style=True, width=1000).strip()[1:-1]


def _meaning(field: FieldInfo) -> str:
    text = " ".join((field.description or "").split())
    options = list(map(str, choices(field.annotation)))
    if not all(option in text for option in options):
        text += f" One of: {', '.join(options)}." if len(options) > 1 else f" Or: {options[0]}."
    return text.replace("|", "/")


def _summary(section: type[Section]) -> str:
    return (section.__doc__ or "").strip().splitlines()[0]


if __name__ == "__main__":
    for file, content in generated_files().items():
        Path(file).write_text(content, encoding="utf-8")
