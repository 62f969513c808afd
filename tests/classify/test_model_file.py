import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pollex.classify.compare import METHODS
from pollex.classify.model import read_model, train_model, write_model
from pollex.config.classifier import ClassifierSettings
from pollex.errors import PollexError
from tests.classify.rests import centres_mm, rests

VERSION_1 = Path(__file__).with_name("model-version-1.json")
CONTENT = json.loads(VERSION_1.read_text(encoding="utf-8"))


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_gives_the_same_answers(tmp_path, method):
    examples = rests([3, 4, 5], apart_mm=8, classes=("až/1", "<b>", "=1+1"))
    model = train_model(examples, ClassifierSettings(method=method, k=9, prototypes=2))
    write_model(model, tmp_path / "model.json")
    again = read_model(tmp_path / "model.json")
    queries = rests([30] * 3, apart_mm=8, landing_mm=4, fields=2).points
    np.testing.assert_array_equal(again.label(queries), model.label(queries))
    np.testing.assert_array_equal(again.confidence(queries), model.confidence(queries))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_model_of_format_1_still_labels(tmp_path, encoding):
    (tmp_path / "model.json").write_text(json.dumps(CONTENT), encoding=encoding)
    model = read_model(tmp_path / "model.json")
    assert model.label(np.r_[centres_mm(), [[0, 0, 0]]]).tolist() == ["A", "B", "C", ""]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2, "new": 1}, "format 2, and this pollex reads format 1"),
        ({"classes": ["A", "A", "C"]}, "a name each"),
        ({"classes": ["A", "B"]}, "one centre and one covariance"),
        ({"centres": [[0, 0, 0], [0, 0], [0, 0, 0]]}, "centres must have 3 rows of 3"),
        ({"centres": [[0, 0, float("nan")]] * 3}, "centres.0.2"),
        ({"covariances": np.ones((3, 3, 3)).tolist()}, "positive definite"),
        ({"points": [], "memberships": []}, "needs training points"),
        ({"memberships": [[1, 1, 0]] * 6}, "sum to 1"),
        ({"settings": {"method": "forest"}}, "settings.method"),
    ],
)
def test_damage_is_named(tmp_path, change, cause):
    (tmp_path / "model.json").write_text(json.dumps(CONTENT | change))
    with pytest.raises(PollexError, match=rf"model\.json .*{cause}"):
        read_model(tmp_path / "model.json")


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"{}", b"\x80\x04\x95pickle", b"[" * 10**5], ids=len
)
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(PollexError, match="is not a model"):
        read_model(tmp_path / "model.json")


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(PollexError, match="is missing"):
        read_model(tmp_path / "model.json")


@given(start=st.integers(0, 1200), cut=st.integers(0, 30), patch=st.text("[],-.e019", max_size=3))
def test_a_mangled_file_works_or_is_refused(tmp_path_factory, start, cut, patch):
    text = json.dumps(CONTENT)
    path = tmp_path_factory.getbasetemp() / "mangled.json"
    path.write_text(text[:start] + patch + text[start + cut :])
    try:
        confidence = read_model(path).confidence(centres_mm())
    except PollexError as error:
        assert "mangled.json" in str(error)
    else:
        assert ((confidence >= 0) & (confidence <= 1)).all()
