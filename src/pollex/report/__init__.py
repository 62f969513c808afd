"""Finished results as pages and figures."""
