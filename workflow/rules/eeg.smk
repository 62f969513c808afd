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
