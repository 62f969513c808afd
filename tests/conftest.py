import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

OFFLINE = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


@pytest.fixture(scope="session")
def real():
    """Public recordings that are other people's work, and so are kept outside the project."""
    if not (folder := os.environ.get("POLLEX_REAL_FILES")):
        pytest.skip("POLLEX_REAL_FILES does not name a folder of real recordings")
    return Path(folder).resolve(strict=True)


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """The folder of one small simulated subject, and its truth."""
    from pollex.simulate.scenario import TINY
    from pollex.simulate.subject import simulate_subject

    folder = tmp_path_factory.mktemp("recordings")
    truth = simulate_subject(folder, TINY)
    for path in folder.rglob("*.*"):
        path.chmod(0o444)
    yield folder, truth.runs["run-1"]
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def finished_lab(tmp_path_factory, recordings):
    """A project of two subjects after one run of the workflow. Do not change it: use `lab`."""
    from pollex.cli import main
    from tests.lab import AWKWARD, AWKWARD_POSITIONS, EEG_HEADER, WITH_EEG, Lab, link_subject

    source, truth = recordings
    lab = Lab(tmp_path_factory.mktemp("projects") / "thumb läb")
    assert main(["init", str(lab.folder)]) == 0
    link_subject(source, lab.data / WITH_EEG)
    link_subject(source, lab.data / AWKWARD, leave_out=["eeg"])
    header = lab.data / WITH_EEG / "run-1" / "eeg.vhdr"
    header.rename(header.with_name(EEG_HEADER))
    run = lab.data / AWKWARD / "run-1"
    (run / "cam2.dv").rename(run / "Ann Secretname right.dv")
    lab.configure(overrides={f"{AWKWARD}/run-1": {"files": {"cam2": "Ann Secretname*"}}})
    (run / "cam1.dv").rename(run / "CAM1.DV")
    (run / "._cam2.dv").write_bytes(b"\0\5\26\7")
    lab.configure(overrides={AWKWARD: {"files": {"eeg": "Secretname*"}}})
    labels = truth.labels().replace({"position": AWKWARD_POSITIONS})
    labels.to_csv(run / "labels.csv", index=False, sep=";", decimal=",")
    lab.configure(export={"bids": True, "c3d": True, "trc": True, "eeglab": True})
    (lab.folder / "printed.txt").write_text(lab.run(), encoding="utf-8")
    return lab


@pytest.fixture
def lab(finished_lab, tmp_path):
    """A copy of the finished project, to change."""
    return finished_lab.copy(tmp_path / "lab")


@pytest.fixture(scope="session")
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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all tests of the workflow, so that the project is made once."""
    for item in items:
        group = "workflow" if "recordings" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
