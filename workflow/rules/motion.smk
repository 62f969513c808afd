rule train:
    """Learn the subject's positions over all runs, and cross-validate every classifier."""
    input:
        each(
            "run",
            motion=RESULTS / "{subject}/{run}/work/motion.parquet",
            timeline=RESULTS / "{subject}/{run}/work/timeline.parquet",
            calibration=calibration_of,
            labels=table_of("labels"),
        ),
        model=lambda wildcards: plan.raw([plan.settings(wildcards).classifier.model]),
        changed=changed("train"),
    output:
        model=RESULTS / "{subject}/model.json",
        layout=RESULTS / "{subject}/work/layout.json",
        comparison=RESULTS / "{subject}/work/comparison.json",
    params:
        settings=settings_of("positions", "classifier"),
        sessions=lambda wildcards: {run.name: run.session for run in plan.runs(wildcards)},
        code=code_hash("train"),
    log:
        RESULTS / "{subject}/logs/train.log",
    resources:
        mem_mb=1200,
        runtime=10,
    script:
        "../scripts/train.py"


rule segment:
    """Give each resting field its position, cut the run into trials, and add the user's tables."""
    input:
        timeline=RESULTS / "{subject}/{run}/work/timeline.parquet",
        motion=RESULTS / "{subject}/{run}/work/motion.parquet",
        model=RESULTS / "{subject}/model.json",
        layout=RESULTS / "{subject}/work/layout.json",
        corrections=table_of("corrections"),
        stimuli=table_of("log"),
        eeg=eeg_of,
        sidecars=eeg_sidecars_of,
        changed=changed("segment"),
    output:
        positions_csv=RESULTS / "{subject}/{run}/positions.csv",
        trials_csv=RESULTS / "{subject}/{run}/trials.csv",
        positions=RESULTS / "{subject}/{run}/work/positions.parquet",
        trials=RESULTS / "{subject}/{run}/work/trials.json",
    params:
        settings=settings_of("trials"),
        channels=lambda w: plan.settings(w).cleaning.model_dump(
            include={"rename_channels", "channel_types", "scale", "bad_channels"}
        ),
        contrasts=contrasts_of_log,
        code=code_hash("segment"),
    log:
        RESULTS / "{subject}/{run}/logs/segment.log",
    resources:
        mem_mb=700,
        runtime=5,
    script:
        "../scripts/segment.py"


rule gather_trials:
    """All finished subjects' trials in one table."""
    input:
        each("subject", "run", trials=RESULTS / "{subject}/{run}/trials.csv"),
        changed=changed("gather_trials"),
    output:
        table=RESULTS / "trials.csv",
    params:
        code=code_hash("gather_trials"),
    log:
        RESULTS / "logs/gather_trials.log",
    resources:
        mem_mb=600,
        runtime=5,
    script:
        "../scripts/gather_trials.py"
