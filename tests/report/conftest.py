import pytest

from tests.report.subjects import SUBJECT, film, make_subject, write_report


@pytest.fixture(scope="package")
def subject(tmp_path_factory):
    video = film(tmp_path_factory.mktemp("video"))
    yield make_subject(video)
    video.unlink()


@pytest.fixture(scope="package")
def report(subject, tmp_path_factory):
    """The subject's folder of results, its page and its metrics."""
    folder = tmp_path_factory.mktemp("results") / SUBJECT
    return folder, *write_report(subject, folder)
