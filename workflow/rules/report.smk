rule report_subject:
    """The subject's page, its figures and metrics.json."""
    input:
        plan.raw(plan.videos_by_run),
        calibration_files=plan.each_run(paths.CALIBRATION),
        scan_files=plan.each_run(paths.SCAN),
        timeline_files=plan.each_run(paths.TIMELINE),
        motion_files=plan.each_run(paths.MOTION),
        positions_files=plan.each_run(paths.POSITIONS),
        trials_files=plan.each_run(paths.TRIALS),
        layout_file=result(paths.LAYOUT),
        comparison_file=result(paths.COMPARISON),
        analysis_files=plan.if_eeg(paths.ANALYSIS),
    output:
        report_file=report(
            result(paths.REPORT), category="Subjects", labels={"subject": "{subject}"}
        ),
        metrics_file=result(paths.METRICS),
        figures_dir=directory(result(paths.FIGURES)),
    params:
        job=plan.job(
            "report.report_subject",
            settings=plan.reported_settings,
            runs=plan.run_names,
            videos=plan.videos_by_run,
        ),
    log:
        result("{subject}/logs/report_subject.log"),
    resources:
        mem_mb=800,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule report_dataset:
    """The dataset's page."""
    input:
        plan.all_targets,
        metrics_files=lambda _: plan.of_subjects(paths.METRICS, plan.subjects),
        group_file=result(paths.GROUP),
    output:
        report_file=report(result(paths.DATASET_REPORT), category="Dataset"),
        figures_dir=directory(result(paths.DATASET_FIGURES)),
    params:
        job=plan.job("report.report_dataset", subjects=list(plan.subjects), failures={}),
    log:
        result("logs/report_dataset.log"),
    resources:
        mem_mb=800,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"
