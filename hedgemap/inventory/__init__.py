"""Measures of what was mapped, and totals."""
