rule annotate:
    """Pulses and moves as annotations, for a lab's own EEG pipeline."""
    input:
        plan.raw(plan.eeg_files, plan.eeg_sidecars),
        trials_file=result(paths.TRIALS),
    output:
        annotations_file=result(paths.ANNOTATIONS),
    params:
        job=plan.job("epochs.annotate", eeg_file=plan.eeg_file, sidecars=plan.eeg_sidecars),
    log:
        result("{subject}/{run}/logs/annotate.log"),
    resources:
        mem_mb=500,
        runtime=5,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule cut_epochs:
    """The EEG as recorded, around each onset and each pulse."""
    input:
        plan.raw(plan.eeg_files, plan.eeg_sidecars),
        trials_files=plan.each_run(paths.TRIALS),
    output:
        movement_file=result(paths.MOVEMENT_EPOCHS),
        pulse_file=result(paths.PULSE_EPOCHS),
    params:
        job=plan.job(
            "epochs.cut",
            "epochs",
            runs=plan.run_names,
            eeg_files=plan.eeg_files,
            sidecars=plan.eeg_sidecars,
        ),
    log:
        result("{subject}/logs/cut_epochs.log"),
    resources:
        mem_mb=3000,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule clean_eeg:
    """Clean the continuous EEG. It knows nothing of trials, so a correction never repeats it."""
    input:
        plan.raw(plan.eeg_files, plan.eeg_sidecars),
    output:
        cleaned_dir=directory(result(paths.CLEANED)),
    params:
        job=plan.job(
            "cleaning.clean",
            "cleaning",
            eeg_files=plan.eeg_files,
            sidecars=plan.eeg_sidecars,
        ),
    log:
        result("{subject}/logs/clean_eeg.log"),
    resources:
        mem_mb=3000,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule cut_clean_epochs:
    """The cleaned epochs, and the fate of every pulse."""
    input:
        cleaned_dir=result(paths.CLEANED),
        trials_files=plan.each_run(paths.TRIALS),
    output:
        movement_file=result(paths.MOVEMENT_CLEAN_EPOCHS),
        pulse_file=result(paths.PULSE_CLEAN_EPOCHS),
        fates_file=result(paths.FATES_CSV),
    params:
        job=plan.job("cleaning.cut_clean", "epochs", "rejection", runs=plan.run_names),
    log:
        result("{subject}/logs/cut_clean_epochs.log"),
    resources:
        mem_mb=3000,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule analyse:
    """Potentials, band power, cluster tests and decoding for one subject."""
    input:
        cleaned_dir=result(paths.CLEANED),
        trials_files=plan.each_run(paths.TRIALS),
    output:
        analysis_file=result(paths.ANALYSIS),
    params:
        job=plan.job(
            "analysis.analyse",
            "hand",
            "epochs",
            "rejection",
            "analysis",
            runs=plan.run_names,
        ),
    log:
        result("{subject}/logs/analyse.log"),
    resources:
        mem_mb=3000,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule analyse_group:
    """Grand averages and tests across the subjects."""
    input:
        plan.all_targets,
        analysis_files=lambda _: plan.of_subjects(paths.ANALYSIS, plan.subjects_with_eeg()),
        layout_files=lambda _: plan.of_subjects(paths.LAYOUT, plan.subjects_with_eeg()),
    output:
        group_file=result(paths.GROUP),
    params:
        job=plan.job("analysis.analyse_group", "analysis", subjects=plan.subjects_with_eeg()),
    log:
        result("logs/analyse_group.log"),
    resources:
        mem_mb=3000,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"
