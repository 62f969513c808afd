import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.report.subjects import SUBJECT, film, make_subject, write_report

OFFLINE = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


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


@pytest.fixture(scope="package")
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        # Chromium cannot start its sandbox as root.
        root = hasattr(os, "geteuid") and os.geteuid() == 0
        yield playwright.chromium.launch(
            executable_path=program, args=OFFLINE, chromium_sandbox=not root
        )


@pytest.fixture
def tab(chromium):
    """A laptop's window. A request that leaves the disk, or a script's error, fails the test."""
    context = chromium.new_context(viewport={"width": 1366, "height": 768}, offline=True)
    context.set_default_timeout(15_000)
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    context.route(lambda address: not address.startswith("file:"), refuse)
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    yield page
    context.close()
    assert not faults
