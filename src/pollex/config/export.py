"""Settings for the exports."""

from pollex.config.section import Section


class ExportSettings(Section):
    """Copies of the results in other tools' formats."""
