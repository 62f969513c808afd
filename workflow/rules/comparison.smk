rule compare_classifiers:
    """Cross-validate every method on the subject's rests."""
    input:
        examples_file=result(paths.EXAMPLES),
    output:
        comparison_file=result(paths.COMPARISON),
    params:
        job=plan.job("comparison.compare", "classifier"),
    log:
        result("{subject}/logs/compare_classifiers.log"),
    resources:
        mem_mb=600,
        runtime=5,
    threads: 1
    script:
        "../scripts/run_stage.py"
