"""Run with `snakemake --cores 8`. The settings are in config.yaml, and the rules come with pollex."""

from pollex.workflow import WORKFLOW


include: WORKFLOW


rule all:
    default_target: True
    input:
        all_results,
