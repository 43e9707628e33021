import os
import shutil
from pathlib import Path

import pytest

import hedgemap
from hedgemap.embeddings import sentences
from hedgemap.simulate import farmland
from hedgemap.simulate.survey import write_survey
from services import serving

# Tests run two at a time, and torch would give each a thread for every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A mirror may ask for a time-out of years, which overflows in the hub's HTTP client.
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", "10")), 86_400))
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


@pytest.fixture(scope="session")
def mapped(survey):
    """The bundled model's inventory of that survey. Copy it before you change it."""
    folder = survey.imagery.parent / "maps"
    folder.mkdir()
    return hedgemap.map(survey, folder / "out.gpkg", rasters=folder / "rasters")


@pytest.fixture(scope="session")
def farm(tmp_path_factory):
    """Land with exact truth, its masks, and the inventory made from them."""
    land, folder = farmland(seed=4), tmp_path_factory.mktemp("farm")
    masks = land.write(folder)
    return land, masks, hedgemap.vectorise(masks, folder / "farm.gpkg").path


@pytest.fixture
def services(tmp_path_factory):
    """Stand-ins for every provider, on loopback. Any test that runs `fetch` must use this."""
    with serving(tmp_path_factory.mktemp("services")) as running:
        yield running


@pytest.fixture
def inventory(farm, tmp_path):
    """A copy of that inventory."""
    return Path(shutil.copy(farm[2], tmp_path))


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A folder that holds the sentence encoder."""
    from huggingface_hub import hf_hub_download

    folder = tmp_path_factory.mktemp("encoder")
    try:
        for name in sentences.FILES:
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(hf_hub_download(sentences.REPOSITORY, name), folder / name)
    except OSError:
        pytest.skip("the sentence encoder cannot be downloaded here")
    return folder
