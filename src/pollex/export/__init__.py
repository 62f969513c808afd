"""Finished results in other tools' formats."""
