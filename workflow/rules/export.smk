"""Each export's rule names one of its files. The others are written beside it."""

from functools import cache

from pollex.dataset.discovery import subject_names
from pollex.export.bids.names import subject_labels

paths_to_export = each(
    "run",
    calibration=calibration_of,
    timeline=RESULTS / "{subject}/{run}/work/timeline.parquet",
    motion=RESULTS / "{subject}/{run}/work/motion.parquet",
    positions=RESULTS / "{subject}/{run}/work/positions.parquet",
    trials=RESULTS / "{subject}/{run}/work/trials.json",
)


def if_on(kind, file):
    """That file, if the subject's settings ask for this kind of export."""
    return lambda w: plan.find(file, w) if getattr(plan.settings(w).export, kind) else []


def all_exports():
    chosen = [
        if_on("c3d", RESULTS / "{subject}/export/c3d/README.txt"),
        if_on("trc", RESULTS / "{subject}/export/trc/README.txt"),
        if_eeg(if_on("eeglab", RESULTS / "{subject}/export/eeglab/README.txt")),
    ]
    files = [file for kind in chosen for file in for_each(kind, "subject")]
    in_bids = for_each(bids_of_subject, "subject")
    return files + (for_each(RESULTS / "bids_labels.csv") if in_bids else [])


bids_of_subject = if_on("bids", RESULTS / "{subject}/work/bids.json")


def export_settings(*keys):
    """Not the whole section: switching one format on must not rerun the others."""
    return lambda wildcards: plan.settings(wildcards).export.model_dump(include=set(keys))


@cache
def bids_labels():
    """Among all subjects, so that a label does not depend on which of them are chosen."""
    return subject_labels({*subject_names(plan.project.settings), *plan.project.subjects})


rule export_paths:
    """Each run's path as C3D or TRC."""
    input:
        paths_to_export,
        changed=changed("export_paths"),
    output:
        readme=RESULTS / "{subject}/export/{kind}/README.txt",
    wildcard_constraints:
        kind="c3d|trc",
    params:
        export=export_settings("frame"),
        simulated=is_simulated,
        code=code_hash("export_paths"),
    log:
        RESULTS / "{subject}/logs/export_{kind}.log",
    resources:
        mem_mb=1000,
        runtime=5,
    script:
        "../scripts/export_paths.py"


rule export_eeglab:
    """The epochs as EEGLAB sets."""
    input:
        epochs=[
            RESULTS / "{subject}/movement-epo.fif",
            RESULTS / "{subject}/pulse-epo.fif",
            RESULTS / "{subject}/movement-clean-epo.fif",
            RESULTS / "{subject}/pulse-clean-epo.fif",
        ],
        changed=changed("export_eeglab"),
    output:
        readme=RESULTS / "{subject}/export/eeglab/README.txt",
    params:
        simulated=is_simulated,
        code=code_hash("export_eeglab"),
    log:
        RESULTS / "{subject}/logs/export_eeglab.log",
    resources:
        mem_mb=memory_for(pulse_epochs, 2.2),
        runtime=10,
    script:
        "../scripts/export_eeglab.py"


rule export_bids_subject:
    """One subject's folder of the BIDS dataset, under work/bids."""
    input:
        paths_to_export,
        each("run", eeg=eeg_of),
        sidecars=eeg_sidecars_of,
        changed=changed("export_bids_subject"),
    output:
        participant=RESULTS / "{subject}/work/bids.json",
    params:
        label=lambda wildcards: bids_labels().get(wildcards.subject),
        export=export_settings("frame", "eeg_sidecar"),
        participant=lambda wildcards: plan.subject(wildcards).participant,
        simulated=is_simulated,
        run_settings=settings_of("cleaning", "hand", each_run=True),
        code=code_hash("export_bids_subject"),
    log:
        RESULTS / "{subject}/logs/export_bids.log",
    resources:
        mem_mb=1000,
        runtime=10,
    script:
        "../scripts/export_bids_subject.py"


rule export_bids:
    """The BIDS dataset of the finished subjects, in bids/, and the key to its labels."""
    input:
        each("subject", participants=bids_of_subject),
        changed=changed("export_bids"),
    output:
        key=RESULTS / "bids_labels.csv",
    params:
        settings=settings_of("export"),
        code=code_hash("export_bids"),
    log:
        RESULTS / "logs/export_bids.log",
    resources:
        mem_mb=600,
        runtime=10,
    script:
        "../scripts/export_bids.py"
