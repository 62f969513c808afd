from pollex.stages.export_plan import RUN_FILES, ExportPlan

exports = ExportPlan(plan)


rule export_paths:
    """Each run's path as C3D or TRC."""
    input:
        [plan.each_run(template) for template in RUN_FILES.values()],
    output:
        export_dir=directory(result(paths.EXPORT)),
    wildcard_constraints:
        kind="c3d|trc",
    params:
        job=plan.job("export.write_paths", run_files=exports.run_files, frame=exports.frame),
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
        export_dir=directory(result(paths.EXPORT)),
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
        bids_dir=directory(result(paths.BIDS_SUBJECT)),
    params:
        job=plan.job(
            "export.write_bids_subject",
            "cleaning",
            label=exports.bids_label,
            run_files=exports.run_files,
            eeg_files=plan.eeg_files,
            eeg_sidecars=plan.eeg_sidecars,
            frame=exports.frame,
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
        subject_dirs=exports.bids_folders,
    output:
        bids_dir=directory(result(paths.BIDS)),
    params:
        job=plan.job(
            "export.gather_bids",
            subjects=list(exports.in_bids),
            participants=exports.participants(),
        ),
    log:
        result("logs/export_bids.log"),
    resources:
        mem_mb=300,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"
