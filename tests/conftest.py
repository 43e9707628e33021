import os
from pathlib import Path

import pytest

from hedgemap.simulate.survey import write_survey

DATA = Path(os.environ.get("HEDGEMAP_DATA", Path(__file__).parents[2] / "shared/data"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the real data is not at {DATA}; set HEDGEMAP_DATA")
    return DATA


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """Simulated imagery, DSM and DTM that lie across a corner of the kilometre grid."""
    return write_survey(tmp_path_factory.mktemp("survey"), 300, seed=11)
