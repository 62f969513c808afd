"""What the Snakemake workflow needs beside the library. Its rules and scripts are in workflow/."""

from pathlib import Path

# The Snakefile, profiles and rules: in a wheel inside the package, in the source tree at the top.
_PACKAGED = Path(__file__).parents[1] / "shipped"
SHIPPED = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3]
WORKFLOW = str(SHIPPED / "workflow" / "main.smk")
