from pollex.eeg.epochs import list_files, open_recordings, write_epochs
from pollex.eeg.record import read_cleaned
from pollex.eeg.rejection import select_trials
from pollex.stages.epochs import load_trials
from pollex.tables import write_table
from pollex.workflow.job import Job

with Job(snakemake) as job:
    settings, output = job.settings.epochs, job.output
    trials = load_trials(list(job.input.trials), list(job.input.trials.values()))

    runs = {run: (paths, job.run_settings[run].cleaning) for run, paths in job.input.eeg.items()}
    wanted = trials[trials["status"] == "ok"]
    write_epochs(open_recordings(list_files(runs)), wanted, settings, output.movement, output.pulse)

    cleaned, _ = read_cleaned(job.input.cleaning.parent)
    fates = select_trials(cleaned, trials, settings, job.settings.rejection).fates
    kept = trials[fates["epoch"].notna()]
    write_epochs(cleaned, kept, settings, output.movement_clean, output.pulse_clean)
    write_table(fates, output.table)
