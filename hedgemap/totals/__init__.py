"""Totals of an inventory, for the whole and by zone."""
