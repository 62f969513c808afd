from pollex.workflow.job import Job

from pollex.classify.model import read_model
from pollex.config.eeg import CleaningSettings
from pollex.motion.log import join_log
from pollex.motion.positions import positions_table
from pollex.motion.results import COLUMNS, DECIMALS, Layout, read_motion, write_positions
from pollex.motion.steps import segment
from pollex.sync.timeline import read_timeline
from pollex.tables import write_table
from pollex.work import read_json, write_json

with Job(snakemake) as job:
    motion, timeline = read_motion(job.input.motion), read_timeline(job.input.timeline)
    positions, trials = segment(
        job.wildcards.run,
        motion,
        timeline,
        read_model(job.input.model),
        read_json(job.input.layout, Layout),
        job.settings,
        job.input.corrections or None,
        job.wildcards.subject,
    )
    if job.input.eeg:
        from pollex.eeg.annotations import write_annotations  # MNE is slow to import
        from pollex.eeg.emg import with_emg

        trials = with_emg(trials, timeline, job.input.eeg, CleaningSettings(**job.params.channels))
        write_annotations(job.folder / "eeg-annot.fif", job.input.eeg, trials)
    if job.input.stimuli:
        trials = join_log(trials, job.input.stimuli, job.params.contrasts)
    write_positions(job.output.positions, positions)
    write_json(job.output.trials, trials)
    write_table(positions_table(motion.track, positions), job.output.positions_csv, DECIMALS)
    write_table(trials.table, job.output.trials_csv, dict.fromkeys(COLUMNS, DECIMALS))
