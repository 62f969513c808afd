from pollex.workflow.job import Job

from pollex.eeg.epochs import list_files
from pollex.export.bids.subject import write_subject
from pollex.export.runs import in_frame, read_runs
from pollex.sync.timeline import read_timeline
from pollex.work import write_json

with Job(snakemake) as job:
    export, settings = job.params.export, job.run_settings
    timelines = {run: read_timeline(file) for run, file in job.input.timeline.items()}
    participant = write_subject(
        job.output.participant.with_suffix(""),
        job.wildcards.subject,
        job.params.label,
        in_frame(read_runs(job.input, timelines, job.params.simulated), export["frame"]),
        list_files({run: (paths, settings[run].cleaning) for run, paths in job.input.eeg.items()}),
        hands={run: settings[run].hand for run in timelines},
        columns=job.params.participant,
        sidecar=export["eeg_sidecar"],
    )
    write_json(job.output.participant, participant)
