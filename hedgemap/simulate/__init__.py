"""Seeded farmland with known truth, for the demo, tests and training."""

from hedgemap.simulate.exact import Farmland, farmland
from hedgemap.simulate.survey import write_survey

__all__ = ["Farmland", "farmland", "write_survey"]
