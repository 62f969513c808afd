from pollex import work
from pollex.export.bids.dataset import Participant
from pollex.stages.export import RunFiles, write_bids_subject
from pollex.workflow.job import Job

with Job(snakemake) as job:
    kinds = ("calibration", "timeline", "motion", "positions", "trials")
    run_files = {
        run: RunFiles(*(getattr(job.input, kind)[run] for kind in kinds))
        for run in job.input.trials
    }
    write_bids_subject(
        label=job.params.label,
        run_files=run_files,
        eeg_files={run: files[0] for run, files in job.input.eeg.items()},
        frame=job.params.frame,
        cleaning=job.settings.cleaning,
        simulated=job.params.simulated,
        bids_dir=job.output.participant.with_suffix(""),
    )
    participant = Participant(job.params.label, job.settings.hand or "n/a", job.params.simulated)
    work.write_json(job.output.participant, participant)
