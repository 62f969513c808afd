rule annotate:
    """Lets the annotations be a target or an input. `segment` writes them, if there is an EEG."""
    input:
        RESULTS / "{subject}/{run}/trials.csv",
    output:
        update(RESULTS / "{subject}/{run}/eeg-annot.fif"),
    localrule: True
    shell:
        "test -e {output:q}"


rule clean_eeg:
    """Clean the continuous EEG. It knows nothing of trials, so a correction never repeats it."""
    input:
        each("run", eeg=eeg_of),
        sidecars=eeg_sidecars_of,
        changed=changed("clean_eeg"),
    output:
        cleaning=RESULTS / "{subject}/cleaned/cleaning.json",
    params:
        run_settings=settings_of("cleaning", each_run=True),
        code=code_hash("clean_eeg"),
    log:
        RESULTS / "{subject}/logs/clean_eeg.log",
    resources:
        mem_mb=memory_for(recorded_eeg, 10, of=max),
        runtime=10,
    script:
        "../scripts/clean_eeg.py"


rule cut_epochs:
    """The EEG around each onset, pulse and burst of the EMG, as recorded and cleaned."""
    input:
        each(
            "run",
            trials=RESULTS / "{subject}/{run}/work/trials.json",
            motion=RESULTS / "{subject}/{run}/work/motion.parquet",
            eeg=eeg_of,
        ),
        layout=RESULTS / "{subject}/work/layout.json",
        sidecars=eeg_sidecars_of,
        cleaning=RESULTS / "{subject}/cleaned/cleaning.json",
        changed=changed("cut_epochs"),
    output:
        movement=RESULTS / "{subject}/movement-epo.fif",
        pulse=RESULTS / "{subject}/pulse-epo.fif",
        movement_clean=RESULTS / "{subject}/movement-clean-epo.fif",
        pulse_clean=RESULTS / "{subject}/pulse-clean-epo.fif",
        table=RESULTS / "{subject}/epochs.csv",
        muscle=RESULTS / "{subject}/work/muscle.json",
    params:
        settings=settings_of("epochs", "rejection"),
        run_settings=settings_of("cleaning", "hand", each_run=True),
        participant=lambda wildcards: plan.subject(wildcards).participant,
        code=code_hash("cut_epochs"),
    log:
        RESULTS / "{subject}/logs/cut_epochs.log",
    resources:
        mem_mb=memory_for(recorded_eeg, 8),
        runtime=10,
    script:
        "../scripts/cut_epochs.py"
