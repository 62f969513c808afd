from pollex.dataset.discovery import subject_names
from pollex.export.bids.names import subject_labels

EXPORT = "{subject}/export/{kind}"
BIDS_SUBJECT = "{subject}/work/bids"
BIDS = "bids"
RUN_FILES = {
    "calibration": paths.CALIBRATION,
    "timeline": paths.TIMELINE,
    "motion": paths.MOTION,
    "positions": paths.POSITIONS,
    "trials": paths.TRIALS,
}

in_bids = {name: subject for name, subject in plan.subjects.items() if subject.settings.export.bids}
# Among all subjects, so that a label does not depend on which of them are chosen.
bids_labels = subject_labels({*subject_names(plan.settings), *plan.subjects})


def export_targets(subject):
    export, runs = plan.subjects[subject].settings.export, plan.subjects[subject].runs.values()
    wanted = {
        "c3d": export.c3d,
        "trc": export.trc,
        "eeglab": export.eeglab and any(run.eeg for run in runs),
    }
    return [result(EXPORT, subject=subject, kind=kind) for kind in wanted if wanted[kind]]


def dataset_export_targets():
    return [result(BIDS)] if in_bids else []


def run_files(wildcards):
    files = {key: plan.each_run(template)(wildcards) for key, template in RUN_FILES.items()}
    return {
        run: {key: files[key][index] for key in files}
        for index, run in enumerate(plan.run_names(wildcards))
    }


def export_frame(wildcards):
    """Not the whole section: switching one format on must not rerun the others."""
    return plan.subject(wildcards).settings.export.frame


rule export_paths:
    """Each run's path as C3D or TRC."""
    input:
        [plan.each_run(template) for template in RUN_FILES.values()],
    output:
        export_dir=directory(result(EXPORT)),
    wildcard_constraints:
        kind="c3d|trc",
    params:
        job=plan.job("export.write_paths", run_files=run_files, frame=export_frame),
    log:
        result("{subject}/logs/export_{kind}.log"),
    resources:
        mem_mb=300,
        runtime=5,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule export_eeglab:
    """The epochs as EEGLAB sets."""
    input:
        epochs_files=[
            result(paths.MOVEMENT_EPOCHS),
            result(paths.PULSE_EPOCHS),
            result(paths.MOVEMENT_CLEAN_EPOCHS),
            result(paths.PULSE_CLEAN_EPOCHS),
        ],
    output:
        export_dir=directory(result(EXPORT)),
    wildcard_constraints:
        kind="eeglab",
    params:
        job=plan.job("export.write_sets"),
    log:
        result("{subject}/logs/export_{kind}.log"),
    resources:
        mem_mb=2000,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule export_bids_subject:
    """One subject's folder of the BIDS dataset."""
    input:
        plan.raw(plan.eeg_files, plan.eeg_sidecars),
        [plan.each_run(template) for template in RUN_FILES.values()],
    output:
        bids_dir=directory(result(BIDS_SUBJECT)),
    params:
        job=plan.job(
            "export.write_bids_subject",
            "cleaning",
            label=lambda wildcards: bids_labels[wildcards.subject],
            run_files=run_files,
            eeg_files=plan.eeg_files,
            eeg_sidecars=plan.eeg_sidecars,
            frame=export_frame,
        ),
    log:
        result("{subject}/logs/export_bids.log"),
    resources:
        mem_mb=3500,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule export_bids:
    """The BIDS dataset, put together afresh so that no subject stays who has left."""
    input:
        subject_dirs=lambda _: [
            result(paths.CHECKED if subject.problems else BIDS_SUBJECT, subject=name)
            for name, subject in in_bids.items()
        ],
    output:
        bids_dir=directory(result(BIDS)),
    params:
        job=plan.job(
            "export.gather_bids",
            subjects=list(in_bids),
            participants={
                name: {
                    "label": bids_labels[name],
                    "hand": subject.settings.hand,
                    "simulated": subject.simulated,
                }
                for name, subject in in_bids.items()
            },
        ),
    log:
        result("logs/export_bids.log"),
    resources:
        mem_mb=300,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"
