"""A project on disk, driven through the real commands."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from pollex.config.loading import merge

WITH_EEG = "010"
EEG_HEADER = "eeg_Secretname.vhdr"
AWKWARD = "=1+1 <Script> é"  # the same videos, with no EEG and with labels
AWKWARD_POSITIONS = {"A": "<script>", "B": "=1+1", "C": "up é"}


@dataclass(frozen=True)
class Lab:
    folder: Path
    python: str | Path = sys.executable

    @property
    def data(self):
        return self.folder / "data"

    @property
    def results(self):
        return self.folder / "results"

    def command(self, *arguments):
        return [self.python, "-m", "snakemake", *map(str, arguments), "--cores", "2"]

    def run(self, *arguments, fails=False):
        """Run the workflow, and return all that it printed."""
        done = subprocess.run(
            self.command(*arguments), cwd=self.folder, capture_output=True, text=True, check=False
        )
        printed = done.stdout + done.stderr
        assert bool(done.returncode) == fails, printed[-6000:]
        return printed

    def planned(self, *arguments):
        """(rule, subject) of each job that a run would start; the subject is "" for the dataset."""
        jobs = re.findall(
            r"^(?:local)?rule (\w+):\n((?:    .*\n)*)", self.run("-n", *arguments), re.M
        )
        subject = re.compile(r"wildcards: (?:subject|owner)=([^,/\n]*)")
        return {(rule, m[1] if (m := subject.search(text)) else "") for rule, text in jobs}

    def configure(self, **settings):
        path = self.folder / "config.yaml"
        merged = merge(yaml.safe_load(path.read_text(encoding="utf-8")), settings)
        path.write_text(yaml.safe_dump(merged), encoding="utf-8")

    def copy(self, folder, copy_file=shutil.copy2):
        """The videos are links, so a copy is cheap and still counts as finished."""
        shutil.copytree(self.folder, folder, symlinks=True, copy_function=copy_file)
        return Lab(folder)


def link_subject(source, target, leave_out=()):
    for path in source.rglob("*"):
        if path.is_file() and path.stem not in leave_out:
            link = target / path.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
