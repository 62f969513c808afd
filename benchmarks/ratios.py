"""Pollex where users wait, beside a PyAV + OpenCV script that only tracks the videos.

usage: python benchmarks/ratios.py [--subject FOLDER] [--hd VIDEO] [--keep PROJECT]

FOLDER holds calibration.toml and run-1 with cam1.dv, cam2.dv and an EEG. Without it, ten minutes
are simulated (4.4 GB), and without VIDEO the first minute of cam1.dv is made 1080p H.264.
Times are CPU seconds of whole processes, with their children, and every video is read once before.
"""

import argparse
import compileall
import csv
import os
import re
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import pollex

PEER = Path(__file__).with_name("tracking.py")
POLLEX = "-c", "import sys; from pollex.cli import main; sys.exit(main())"
SNAKEMAKE = "-m", "snakemake", "--cores", "2"
SIMULATE = """
import sys, pathlib
from pollex.simulate.scenario import Scenario
from pollex.simulate.subject import simulate_subject
simulate_subject(pathlib.Path(sys.argv[1]), Scenario(trials=100))
"""
SUBJECTS, RUNS = 200, 4


def cpu_s(folder: Path, *arguments: str | Path) -> float:
    """Of one Python process, started in `folder`."""
    with tempfile.TemporaryFile("w+") as printed:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            stdout=printed,
            stderr=printed,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            printed.seek(0)
            sys.exit(printed.read()[-3000:])
    return usage.ru_utime + usage.ru_stime


def cached(video: Path) -> Path:
    """Read it through, so that no timed process pays for the disk."""
    with video.open("rb", buffering=0) as file:
        chunk = bytearray(1 << 22)
        while file.readinto(chunk):
            pass
    return video


def time_workflow(project: Path) -> float:
    """Also prints the time of each job that ran."""
    logs = {log: log.stat().st_mtime_ns for log in project.rglob("logs/*.log")}
    total_s, jobs = cpu_s(project, *SNAKEMAKE), []
    for log in sorted(project.rglob("logs/*.log"), key=lambda log: log.stat().st_mtime_ns):
        if logs.get(log) != log.stat().st_mtime_ns:
            (took_s,) = re.findall(r"done in ([\d.]+) s", log.read_text(encoding="utf-8"))
            jobs.append(f"{log.stem} {took_s}")
    print(f"{total_s:.1f} s with Snakemake's own: {', '.join(jobs)}\n", flush=True)
    return total_s


def exclude_a_trial(project: Path) -> None:
    with (project / "results" / "trials.csv").open(encoding="utf-8") as file:
        trial = next(row for row in csv.DictReader(file) if row["status"] == "ok")
    corrections = project / "data" / "sub-01" / "run-1" / "corrections.csv"
    corrections.write_text(f"pulse_s,action\n{trial['pulse_s']},exclude\n")


def make_hd(source: Path, target: Path) -> None:
    import av

    with av.open(source) as tape, av.open(target, "w") as film:
        stream = film.add_stream("libx264", 25, {"preset": "veryfast", "crf": "20"})
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        for number, frame in enumerate(islice(tape.decode(video=0), 60 * 25)):
            field = frame.to_ndarray(format="rgb24")[::2].copy()
            picture = av.VideoFrame.from_ndarray(field, "rgb24").reformat(1920, 1080, "yuv420p")
            picture.pts = number
            film.mux(stream.encode(picture))
        film.mux(stream.encode())


def time_dry_run(project: Path) -> float:
    """Placeholders do, as a dry run opens no recording."""
    cpu_s(project.parent, *POLLEX, "init", project)
    (project / "data" / "calibration.toml").write_text("placeholder")
    for subject in range(SUBJECTS):
        for run in range(RUNS):
            folder = project / "data" / f"sub-{subject:03}" / f"run-{run + 1}"
            folder.mkdir(parents=True)
            for name in ("cam1.dv", "cam2.dv", "eeg.vhdr", "eeg.vmrk", "eeg.eeg"):
                (folder / name).write_text(f"{subject} {run} {name}")
    return cpu_s(project, *SNAKEMAKE, "--dry-run")


def compare(scratch: Path, project: Path, subject: Path | None, hd: Path | None) -> None:
    if not subject:
        cpu_s(scratch, "-c", SIMULATE, subject := scratch / "simulated")
    cpu_s(scratch, *POLLEX, "init", project)
    for file in filter(Path.is_file, subject.rglob("*")):
        link = project / "data" / "sub-01" / file.relative_to(subject)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    videos = [subject / "run-1" / name for name in ("cam1.dv", "cam2.dv")]
    if not hd:
        make_hd(videos[0], hd := scratch / "hd.mp4")

    peer_s = [cpu_s(scratch, PEER, cached(video), "--only", "contours") for video in videos]
    for video in videos:
        cached(video)
    whole_s = time_workflow(project)
    exclude_a_trial(project)
    corrected_s = time_workflow(project)
    dv_s, hd_s = (
        cpu_s(scratch, *POLLEX, "track", cached(v), "-o", "t.csv") for v in (videos[0], hd)
    )
    decoding_s = cpu_s(scratch, PEER, hd, "--only", "decoding")
    rows = {
        "The whole workflow": (whole_s, f"{sum(peer_s) / whole_s:.1f} times as fast"),
        "After one correction": (corrected_s, f"{sum(peer_s) / corrected_s:.1f} times as fast"),
        "pollex track, DV": (dv_s, f"{peer_s[0] / dv_s:.1f} times as fast"),
        "pollex track, 1080p H.264": (hd_s, f"{hd_s / decoding_s:.2f} times the decoding"),
        f"Dry run, {SUBJECTS} × {RUNS} runs": (time_dry_run(scratch / "large"), ""),
        "The script, on both videos": (sum(peer_s), ""),
    }
    for name, (took_s, ratio) in rows.items():
        print(f"{name:28}{took_s:6.1f} s   {ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--subject", "--hd", "--keep"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    options = parser.parse_args()
    compileall.compile_dir(Path(pollex.__file__).parent, quiet=1)  # as installing it does
    with tempfile.TemporaryDirectory() as name:
        compare(Path(name), options.keep or Path(name, "study"), options.subject, options.hd)


if __name__ == "__main__":
    main()
