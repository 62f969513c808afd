"""What the Snakemake workflow needs beside the library. Its rules and scripts are in workflow/."""

import gc
from pathlib import Path

# Searching for garbage would be a third of a large dry run, and a tenth of a job's imports. So a
# script imports its `Job` first, which sets a lower threshold when the work begins.
gc.set_threshold(1_000_000)

# The Snakefile, profiles and rules: in a wheel inside the package, in the source tree at the top.
_PACKAGED = Path(__file__).parents[1] / "shipped"
SHIPPED = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3]
WORKFLOW = str(SHIPPED / "workflow" / "main.smk")
