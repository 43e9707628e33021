"""The docs say what the code does."""

import re
import runpy
from pathlib import Path

import pytest

from hedgemap.settings import Settings, load_settings

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_schema_page_is_current(capsys):
    runpy.run_path(ROOT / "workflows/schema_docs.py")
    assert capsys.readouterr().out.strip() in (ROOT / "docs/geopackage.md").read_text(encoding="utf-8")


def test_the_settings_shown_are_the_defaults(tmp_path):
    (text,) = blocks("docs/commands.md", "toml")
    (tmp_path / "s.toml").write_text(text)
    assert load_settings(tmp_path / "s.toml") == Settings()
    assert all(name in text for section in vars(Settings()).values() for name in vars(section))


@pytest.mark.parametrize(("page", "leaves"), [("docs/commands.md", "squares.csv"), ("docs/method.md", "mapped.gpkg")])
def test_python_examples_run(tmp_path, monkeypatch, page, leaves):
    monkeypatch.chdir(tmp_path)
    (code,) = blocks(page, "python")
    exec(code, {})
    assert (tmp_path / leaves).exists()
