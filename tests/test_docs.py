"""The docs say what the code does."""

import inspect
import os
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
import shapely
from typer.testing import CliRunner

import hedgemap
from drawing import layers, read, sql, write, write_polygons
from hedgemap.cli import app
from hedgemap.providers.entries import OWN_FILE_VARIABLE, load_sources
from hedgemap.settings import Settings, load_settings
from hedgemap.simulate.survey import NORTH_WEST
from points import write_points

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    return [
        shlex.split(line)[1:]
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("hedgemap ")
    ]


def test_the_schema_page_is_current(capsys):
    runpy.run_path(ROOT / "workflows/schema_docs.py")
    assert capsys.readouterr().out.strip() in (ROOT / "docs/geopackage.md").read_text(encoding="utf-8")


def test_the_python_page_is_current():
    script = runpy.run_path(ROOT / "workflows/python_docs.py")
    assert script["PAGE"].read_text(encoding="utf-8").endswith(script["reference"]()), "run workflows/python_docs.py"


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in PAGES[1:] if f"({page})" not in readme] == []


def test_the_settings_shown_are_the_defaults(tmp_path):
    (text,) = blocks("docs/commands.md", "toml")
    (tmp_path / "s.toml").write_text(text)
    assert load_settings(tmp_path / "s.toml") == Settings()
    assert all(name in text for section in vars(Settings()).values() for name in vars(section))


def test_the_providers_shown_are_sound(tmp_path):
    (text,) = blocks("docs/open-data.md", "toml")
    (tmp_path / "own.toml").write_text(text, encoding="utf-8")
    sources = load_sources(tmp_path / "own.toml")
    assert (sources[0].title, sources[-1].title, sources[-1].per_second) == ("agency imagery", "france imagery", 1)


@pytest.mark.parametrize("name", [name for name in hedgemap.__all__ if name.islower()])
def test_a_public_function_explains_every_argument(name):
    function = getattr(hedgemap, name)
    text = inspect.getdoc(function)
    assert [argument for argument in inspect.signature(function).parameters if f"\n    {argument}: " not in text] == []
    assert "\nReturns:" in text and ">>> " in text


def test_the_architecture_page_names_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`(\w+/\w+\.py)`", text)
    assert (
        paths and [path for path in paths if not ((ROOT / path).exists() or (ROOT / "hedgemap" / path).exists())] == []
    )


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", (ROOT / page).read_text(encoding="utf-8")):
        linked = (ROOT / page).parent / target
        assert linked.exists()
        assert not heading or re.search(
            rf"^#+ `?{heading.replace('-', ' ')}`?$", linked.read_text(encoding="utf-8"), re.I | re.M
        )


@pytest.mark.parametrize(("page", "leaves"), [("docs/python.md", "squares.csv"), ("docs/method.md", "mapped.gpkg")])
def test_python_examples_run(tmp_path, monkeypatch, page, leaves):
    monkeypatch.chdir(tmp_path)
    (code,) = blocks(page, "python")
    exec(code, {})
    assert (tmp_path / leaves).exists()


@pytest.fixture
def desk(survey, mapped, tmp_path, monkeypatch):
    """A folder with the files that the docs speak of."""
    monkeypatch.chdir(tmp_path)
    for folder, path in (("photos", survey.imagery), ("dsm", survey.dsm), ("dtm", survey.dtm)):
        write(tmp_path / folder / "tile.tif", *read(path))
    (surface, _), (terrain, _) = read(survey.dsm), read(survey.dtm)
    rows, columns = np.indices(surface.shape).reshape(2, -1)
    x, y = NORTH_WEST[0] + columns + 0.5, NORTH_WEST[1] - rows - 0.5
    (tmp_path / "laz").mkdir()
    write_points(
        tmp_path / "laz/tile.laz", np.tile(x, 2), np.tile(y, 2), np.append(terrain, surface), np.repeat([2, 1], len(x))
    )
    result = layers(mapped.path)
    write_polygons("parishes.gpkg", [result["coverage"].union_all()], name=["Upper"])
    fields = [shapely.box(x, y, x + 100, y + 100) for x in (400_900, 401_000) for y in (199_900, 200_000)]
    write_polygons("fields.gpkg", fields, holding=list("AABB"))
    for name in ("woody", "hedgerows", "coverage"):
        result[name][["geometry"]].to_file("surveyed.gpkg", layer=name)
    points = shapely.points(x[::1511], y[::1511])
    write_polygons("clicks.gpkg", points, **{"class": np.where(x[::1511] < 400_900, "orchard", "farmland")})
    write_polygons("mistakes.gpkg", [shapely.Point(400_900, 200_100)])


def run(arguments):
    assert arguments[0] != "fetch" or OWN_FILE_VARIABLE in os.environ, "fetch would reach a live provider"
    result = CliRunner().invoke(app, arguments + ["--steps", "1"] * (arguments[0] == "train"), catch_exceptions=False)
    assert result.exit_code == 0 and result.stdout
    assert "-o" not in arguments or Path(arguments[arguments.index("-o") + 1]).exists()


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_shell_examples_run(desk, page, survey, request):
    if any(arguments[0] == "fetch" for arguments in commands(page)):
        request.getfixturevalue("services").publish("england", {"dsm": read(survey.dsm)[0], "dtm": read(survey.dtm)[0]})
    if any("--text" in arguments for arguments in commands(page)):
        request.getfixturevalue("encoder")
    if not any("inventory.gpkg" in arguments and arguments[0] == "map" for arguments in commands(page)):
        run(shlex.split("map --imagery photos --dsm dsm --dtm dtm -o inventory.gpkg"))
    for arguments in commands(page):
        run(arguments)
        if arguments[:2] == ["audit", "sample"]:
            answers = "UPDATE sample_points SET answer = 'farmland'", "UPDATE sample_squares SET done = 1"
            sql("inventory.gpkg", *answers, "UPDATE hedgerows SET verdict = 'rejected' WHERE fid = 1")
