from pollex.workflow.job import Job

import mne

from pollex.eeg import emg, epochs
from pollex.eeg.record import read_cleaned
from pollex.eeg.rejection import select_trials
from pollex.motion.results import Layout, Trials
from pollex.tables import write_table
from pollex.work import read_json, read_table, write_json

with Job(snakemake) as job:
    settings, of_run = job.settings.epochs, job.run_settings
    runs = {run: read_json(file, Trials) for run, file in job.input.trials.items()}
    trials = epochs.trial_table(
        job.wildcards.subject,
        {run: own.table for run, own in runs.items()},
        {run: of_run[run].hand for run in runs},
        job.params.participant,
    )
    speed = epochs.Speed(
        read_json(job.input.layout, Layout).unit,
        {run: (read_table(job.input.motion[run])["time_s"], runs[run].speed) for run in runs},
    )
    files = {run: (paths, of_run[run].cleaning) for run, paths in job.input.eeg.items()}
    recorded = epochs.open_recordings(epochs.list_files(files))
    cleaned, _ = read_cleaned(job.input.cleaning.parent)
    others = settings.other_statuses
    fates = select_trials(cleaned, trials, settings, job.settings.rejection, others).fates
    wanted, kept = trials[trials["status"].isin(["ok", *others])], trials[fates["epoch"].notna()]

    muscle = None
    for lock in (lock for lock, anchor in epochs.ANCHORS.items() if anchor in trials):
        epochs.write_epochs(job.folder / f"{lock}-epo.fif", recorded, wanted, lock, settings)
        clean_file = job.folder / f"{lock}-clean-epo.fif"
        clean = epochs.write_epochs(clean_file, cleaned, kept, lock, settings, speed)
        if lock == "emg" and (found := emg.analyse_muscle(clean)):
            muscle, averages = found
            mne.write_evokeds(job.folder / "emg-ave.fif", averages, verbose="error")
        del clean  # before the next set is cut: each can take a gigabyte
    write_json(job.output.muscle, muscle, emg.Muscle | None)
    write_table(fates, job.output.table)
