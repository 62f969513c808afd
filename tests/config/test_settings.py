import re
from pathlib import Path

import pytest

from pollex.config.loading import load_settings, read_typed, settings_for, walk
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
    sources = [
        *ROOT.glob("src/**/*.py"),
        *ROOT.glob("workflow/**/*.py"),
        *ROOT.glob("workflow/**/*.smk"),
    ]
    code = "\n".join(path.read_text(encoding="utf-8") for path in sources)
    for name, model, key in walk(Settings):
        assert model.meaning(key), name
        assert re.search(rf'\.{key}\b|"{key}"', code), f"nothing reads {name}"


def test_later_layers_change_only_what_they_name(load):
    settings = load(
        "epochs: {tmin_s: -3, tmax_s: 4}\noverrides: {a: {hand: left}}",
        "epochs: {tmax_s: 3}\noverrides: {a: {epochs: {tmin_s: -2.25}}}",
        typed={"gaps": {"max_fill_s": "4e-2"}},
    )
    own = settings_for(settings, "a")
    assert (settings.epochs.tmin_s, settings.epochs.tmax_s, settings.hand) == (-3, 3, None)
    assert (own.epochs.tmin_s, own.epochs.tmax_s, own.hand) == (-2.25, 3, "left")
    assert own.gaps.max_fill_s == 0.04


def test_the_nearest_override_wins(load):
    settings = load(
        "overrides:\n  a/ses-1/run-2/: {hand: right}\n  A: {hand: left, gaps: {max_fill_s: 0}}\n"
        "  a\\ses-1: {gaps: {max_fill_s: 0.2}}"
    )
    places = ["a", "a/ses-1/run-2", "a/ses-1/run-21", "ab/ses-1"]
    found = [settings_for(settings, place) for place in places]
    assert [own.hand for own in found] == ["left", "right", "left", None]
    assert [own.gaps.max_fill_s for own in found] == [0, 0.2, 0.2, 0.1]


def test_any_camera_has_settings(load):
    text = "tracking: {Cam3: {lamp_px: NONE}}\nfiles: {cam3: top}\noverrides: {a: {hand: left}}"
    own = settings_for(load(text), "a")
    assert [own.tracking.view(name).lamp_px for name in ("cam3", "cam4")] == ["none", "auto"]
    assert [own.files.camera(name) for name in ("cam3", "cam4")] == ["top", "cam4"]


def test_the_users_own_keys_are_plain_yaml(load):
    text = "user: {Limit: 3, tags: [a, '010']}\noverrides: {a: {user: {Limit: 0.5}}}"
    settings = load(text, typed=read_typed(["user={plot: true}"]))
    assert settings.user == {"Limit": 3, "tags": ["a", "010"], "plot": True}
    assert settings_for(settings, "a").user["Limit"] == 0.5


def test_names_that_look_like_numbers_stay_names(load):
    settings = load("subjects: [010, 1.10, no]\noverrides: {010: {hand: left}}")
    assert settings.subjects == ("010", "1.10", "no")
    assert settings_for(settings, "010").hand == "left"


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
        ("moves: {min_mm: !!float abc}", "moves.min_mm is not possible (abc): input should be a"),
        ("user: {a: !!float abc}", "line 1: a value under user"),
        ("data_dir: ~nobody-at-all/x", "names a home folder that does not exist"),
        (
            "tracking: {cam3: {lamp_px: [1, 2, 3]}}",
            "cam3.lamp_px is not possible ([1, 2, 3]): it n",
        ),
        ("tracking: {cam1: {lamp_px: [9, 9, 1, 1]}}", "([9, 9, 1, 1]): give left, top, right"),
        ("tracking: {cam1: {lamp_px: left}}", "It means: Left, top, right, bottom of the lamp"),
        ("tracking: {camera3: {}}", "tracking.camera3 is not a setting"),
        ("overrides: {a/run-1: {epochs: {tmin_s: -1}}}", "Move it to overrides.a."),
        ("my_threshold: 3", "keys of your own go under user"),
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
