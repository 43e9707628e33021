"""Seeded farmland with known truth, for the demo, tests and training."""
