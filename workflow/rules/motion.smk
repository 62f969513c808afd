rule triangulate:
    """One 3-D position for each field, and the moves in that track."""
    input:
        timeline_file=result(paths.TIMELINE),
        calibration_file=plan.of_run(paths.CALIBRATION),
    output:
        motion_file=result(paths.MOTION),
    params:
        job=plan.job("triangulation.triangulate", "gaps", "moves"),
    log:
        result("{subject}/{run}/logs/triangulate.log"),
    resources:
        mem_mb=500,
        runtime=5,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule train:
    """Learn the subject's positions, over all runs."""
    input:
        plan.raw(plan.labels_files, plan.applied_model),
        motion_files=plan.each_run(paths.MOTION),
        calibration_files=plan.each_run(paths.CALIBRATION),
    output:
        model_file=result(paths.MODEL),
        examples_file=result(paths.EXAMPLES),
        layout_file=result(paths.LAYOUT),
    params:
        job=plan.job(
            "training.train",
            "positions",
            "moves",
            "classifier",
            runs=plan.run_names,
            labels_files=plan.labels_files,
            applied_model=plan.applied_model,
        ),
    log:
        result("{subject}/logs/train.log"),
    resources:
        mem_mb=600,
        runtime=5,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule classify:
    """Give each resting field its position."""
    input:
        motion_file=result(paths.MOTION),
        model_file=result(paths.MODEL),
        layout_file=result(paths.LAYOUT),
    output:
        positions_file=result(paths.POSITIONS),
        table_file=result(paths.POSITIONS_CSV),
    params:
        job=plan.job("trials.classify"),
    log:
        result("{subject}/{run}/logs/classify.log"),
    resources:
        mem_mb=500,
        runtime=5,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule segment:
    """Cut the run into trials, and apply the user's corrections."""
    input:
        plan.raw(plan.corrections_file),
        motion_file=result(paths.MOTION),
        positions_file=result(paths.POSITIONS),
        timeline_file=result(paths.TIMELINE),
        layout_file=result(paths.LAYOUT),
    output:
        trials_file=result(paths.TRIALS),
        table_file=result(paths.TRIALS_CSV),
    params:
        job=plan.job("trials.segment", "trials", corrections_file=plan.corrections_file),
    log:
        result("{subject}/{run}/logs/segment.log"),
    resources:
        mem_mb=400,
        runtime=5,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule gather_trials:
    """All subjects' trials in one table."""
    input:
        plan.all_targets,
        trials_files=plan.every_run(paths.TRIALS),
    output:
        table_file=result(paths.DATASET_TRIALS_CSV),
    params:
        job=plan.job("trials.gather"),
    log:
        result("logs/gather_trials.log"),
    resources:
        mem_mb=600,
        runtime=5,
    threads: 1
    script:
        "../scripts/run_stage.py"
