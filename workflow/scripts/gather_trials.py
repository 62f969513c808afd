from pollex.workflow.job import Job

import pandas as pd

from pollex.motion.results import COLUMNS, DECIMALS, Trials
from pollex.tables import write_table
from pollex.work import read_json

with Job(snakemake) as job:
    tables = {
        (subject, run): read_json(file, Trials).table
        for subject, runs in job.input.trials.items()
        for run, file in runs.items()
    }
    whole = pd.DataFrame(columns=["subject", "run", *COLUMNS])
    if tables:
        whole = pd.concat(tables, names=["subject", "run", None]).reset_index(["subject", "run"])
    write_table(whole, job.output.table, dict.fromkeys(COLUMNS, DECIMALS))
