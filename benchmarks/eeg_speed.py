"""Time and memory of every EEG stage on a large subject, and the statistics beside their peers.

usage: python benchmarks/eeg_speed.py [--channels 64] [--rate 500] [--runs 4] [--trials 100]

Each stage runs as a process of its own, as in the workflow. The peers are timed on a few
permutations and scaled to the number that pollex does.
"""

import argparse
import io
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from pollex.config.eeg import AnalysisSettings, CleaningSettings, EpochSettings, RejectionSettings
from pollex.work import read_json, read_table, write_table

PEER_PERMUTATIONS = 20


def simulate(folder: Path, options: argparse.Namespace) -> None:
    from pollex.simulate.scenario import Amplifier, Scenario
    from pollex.simulate.subject import simulate_eeg

    amplifier = Amplifier(channels=options.channels, sampling_hz=options.rate, target_effect_uv=4)
    scenario = Scenario(runs=options.runs, trials=options.trials, eeg=amplifier)
    for run in range(1, options.runs + 1):
        raw, truth = simulate_eeg(scenario, run)
        raw.export(folder / f"run-{run}.vhdr", verbose="error")
        write_table(folder / f"run-{run}.parquet", truth.trials)


def trials_of(folder: Path):
    from pollex.eeg.epochs import trial_table

    runs = {path.stem: read_table(path) for path in sorted(folder.glob("*.parquet"))}
    return trial_table("s", runs, {}, {})


def clean(folder: Path) -> None:
    from pollex.eeg.cleaning import clean_files

    clean_files(recordings(folder), folder / "cleaned")


def recordings(folder: Path) -> list:
    from pollex.eeg.epochs import list_files

    return list_files({p.stem: ([p], CleaningSettings()) for p in sorted(folder.glob("*.vhdr"))})


def cut(folder: Path) -> None:
    from pollex.eeg.epochs import open_recordings, write_epochs

    trials = trials_of(folder)
    files = folder / "m-epo.fif", folder / "p-epo.fif"
    for file, lock in zip(files, ("movement", "pulse"), strict=True):
        write_epochs(file, open_recordings(recordings(folder)), trials, lock, EpochSettings())


def cut_clean(folder: Path) -> None:
    from pollex.eeg.epochs import write_epochs
    from pollex.eeg.record import read_cleaned
    from pollex.eeg.rejection import select_trials

    raws, _ = read_cleaned(folder / "cleaned")
    trials = trials_of(folder)
    kept = select_trials(raws, trials, EpochSettings(), RejectionSettings()).fates["epoch"].notna()
    files = folder / "m-clean-epo.fif", folder / "p-clean-epo.fif"
    for file, lock in zip(files, ("movement", "pulse"), strict=True):
        write_epochs(file, raws, trials[kept], lock, EpochSettings())


def analyse(folder: Path) -> None:
    from pollex.eeg.analysis import analyse_subject
    from pollex.eeg.outputs import write_analysis
    from pollex.eeg.record import read_cleaned

    trials = trials_of(folder)
    settings = EpochSettings(), RejectionSettings(), AnalysisSettings()
    analysis = analyse_subject(*read_cleaned(folder / "cleaned"), trials, *settings)
    write_analysis(analysis, folder / "analysis.json", folder)


def draw(folder: Path) -> None:
    from pollex.eeg.results import SubjectAnalysis
    from pollex.report.eeg import subject_sections
    from pollex.report.parts import Chart

    for section in subject_sections(read_json(folder / "analysis.json", SubjectAnalysis)):
        for chart in (part for part in section.content if isinstance(part, Chart)):
            chart.figure.savefig(io.BytesIO(), format="svg")


def cpu_s(work: Callable[[], object]) -> float:
    start_s = time.process_time()
    work()
    return time.process_time() - start_s


def peers(folder: Path) -> None:
    import mne
    import numpy as np
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.model_selection import PredefinedSplit, permutation_test_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from pollex.eeg import analysis, decoding, design, potentials, rhythms, scalp, series

    mne.set_log_level("error")
    settings = AnalysisSettings()
    movement, rest = (mne.read_epochs(folder / f"{kind}-clean-epo.fif") for kind in "mp")
    trials, scale = design.trial_table(movement), settings.permutations / PEER_PERMUTATIONS

    baseline = potentials.baseline_uv(rest, settings.baseline_s)
    slow = potentials.potentials(movement, baseline, settings.smoothing_s)
    slow = slow.crop(settings.test_window_s, every=2)
    head = scalp.scalp_of(movement.info)
    adjacency = mne.channels.find_ch_adjacency(movement.info, "eeg")[0]
    labels = design.of_trials(trials, "target", settings).columns.argmax(axis=1)
    groups = [slow.scalp[labels == label].swapaxes(1, 2) for label in range(3)]
    found = next(decoding.features(movement, rest, settings))
    flat = found.classes.whole.reshape(len(trials), -1)
    lda = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis("lsqr", shrinkage="auto"))
    split = PredefinedSplit(design.folds(trials["run"], settings.folds))
    few, hz = series.microvolts(movement[:40]), np.arange(8.0, 31.0)
    times_s, rate_hz = series.grid_s((-2.0, 2.0), rhythms.STEP_S), movement.info["sfreq"]

    contests = {
        "cluster test / mne.stats.spatio_temporal_cluster_test": (
            lambda: analysis.compare_trials(slow, head, "potential", "target", settings),
            lambda: mne.stats.spatio_temporal_cluster_test(
                groups, n_permutations=PEER_PERMUTATIONS, adjacency=adjacency
            ),
            scale,
        ),
        "decoding, over time too / sklearn's permutation_test_score": (
            lambda: decoding.decode(found, trials, "target", settings),
            lambda: permutation_test_score(lda, flat, labels, cv=split, n_permutations=4),
            settings.permutations / 5,
        ),
        "wavelets / mne.time_frequency.tfr_array_morlet": (
            lambda: rhythms.wavelet_power(few, movement, hz, times_s),
            lambda: mne.time_frequency.tfr_array_morlet(
                few, rate_hz, hz, hz, decim=round(rhythms.STEP_S * rate_hz), output="power"
            ),
            1,
        ),
    }
    for name, (ours, theirs, factor) in contests.items():
        theirs()  # its imports and compilation are not its speed
        own_s, peer_s = cpu_s(ours), factor * cpu_s(theirs)
        print(f"{name}: {own_s:.2f} s against {peer_s:.1f} s, {peer_s / own_s:.0f} times as fast")


def measured(stage: Callable[..., None], *arguments: object) -> tuple[float, float]:
    stage(*arguments)
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_own_process(stage: Callable[..., None], *arguments: object) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, stage, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("channels", 64), ("rate", 500), ("runs", 4), ("trials", 100)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, total_s = Path(name), 0.0
        in_own_process(simulate, folder, options)
        for stage in (cut, clean, cut_clean, analyse, draw):
            used_s, peak_gb = in_own_process(stage, folder)
            total_s += used_s
            print(f"{stage.__name__:10} {used_s:6.1f} s of CPU {peak_gb:5.2f} GB", flush=True)
        print(f"{'in all':10} {total_s:6.1f} s of CPU, on simulated data", flush=True)
        in_own_process(peers, folder)


if __name__ == "__main__":
    main()
