import re
from pathlib import Path

import pytest

from pollex.config.loading import for_subject, load_settings, read_typed, walk
from pollex.config.manual import generated_files
from pollex.config.settings import Settings
from pollex.errors import PollexError

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(tmp_path):
    def read(*texts, encoding="utf-8", typed=None):
        files = [tmp_path / f"{n}.yaml" for n in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text, encoding=encoding)
        return load_settings(files, typed)

    return read


def test_the_default_config_spells_out_the_defaults(load):
    assert load(generated_files()["config.yaml"]) == Settings()


@pytest.mark.parametrize("name", ["docs/settings.md", "workflow/schemas/config.schema.json"])
def test_generated_files_follow_the_model(name):
    written = (ROOT / name).read_text(encoding="utf-8")
    assert written == generated_files()[name], "run python -m pollex.config.manual"


def test_every_setting_is_explained_and_read():
    sources = [*(ROOT / "src").rglob("*.py"), *(ROOT / "workflow").rglob("*.smk")]
    code = "\n".join(path.read_text(encoding="utf-8") for path in sources)
    for name, model, key in walk(Settings):
        assert model.model_fields[key].description, name
        assert re.search(rf'\.{key}\b|"{key}"', code), f"nothing reads {name}"


def test_later_layers_change_only_what_they_name(load):
    settings = load(
        "epochs: {tmin_s: -3, tmax_s: 4}\noverrides: {a: {hand: left}}",
        "epochs: {tmax_s: 3}\noverrides: {a: {epochs: {tmin_s: -2.25}}}",
        typed={"gaps": {"max_fill_s": "4e-2"}},
    )
    own = for_subject(settings, "a")
    assert (settings.epochs.tmin_s, settings.epochs.tmax_s, settings.hand) == (-3, 3, "right")
    assert (own.epochs.tmin_s, own.epochs.tmax_s, own.hand) == (-2.25, 3, "left")
    assert own.gaps.max_fill_s == 0.04


def test_names_that_look_like_numbers_stay_names(load):
    settings = load("subjects: [010, 1.10, no]\noverrides: {010: {hand: left}}")
    assert settings.subjects == ("010", "1.10", "no")
    assert for_subject(settings, "010").hand == "left"


def test_the_command_line_reads_like_a_file(load):
    typed = read_typed(["subjects=010", "classifier={model: null}", "classifier={k: 3}"])
    assert load("classifier: {model: a.json}", typed=typed) == load(
        "subjects: [010]\nclassifier: {k: 3}"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_reads_the_same_however_it_was_typed(load, encoding):
    typed = "Hand: LEFT\r\nsubjects: José\r\nepochs:\r\nmoves:\r\n  Min-mm:\u00a04,5\r\n"
    assert load(typed, encoding=encoding) == load(
        "hand: left\nsubjects: [José]\nmoves: {min_mm: 4.5}"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epochs: {tmin: -1}", "epochs.tmin is not a setting. Did you mean tmin_s?"),
        ("square_mm: 14", "Did you mean calibration.board.square_mm"),
        ("overrides: {a: {hnad: left}}", "overrides.a.hnad is not a setting. Did you mean hand?"),
        ("overrides: {a: {moves: {min_mm: -1}}}", "overrides.a.moves.min_mm is not possible"),
        ("overrides: {a: {data_dir: x}}", "holds for the whole dataset"),
        ("data_dir:", "data_dir is not possible: it cannot be left empty"),
        ("positions: [A, a]", "each name must be given once"),
        ("moves:\n  min_mm: 1,000", "moves.min_mm is not possible"),
        ("moves: {min_mm: .nan}", "moves.min_mm is not possible"),
        ("hand: left\nhand: right", "line 2: hand is set twice"),
        ("epochs:\n\ttmin_s: -1", "line 2"),
        ("hand:left", "with a space after each colon"),
        (
            "a: &a [1]\n"
            + "".join(
                f"{b}: &{b} [{f'*{a},' * 20}]\n" for a, b in zip("abcde", "bcdef", strict=True)
            ),
            "values",
        ),
    ],
)
def test_faults_are_named(load, text, message):
    with pytest.raises(PollexError, match=re.escape(message)):
        load(text)
