import pytest

from hedgemap import HedgemapError
from hedgemap.settings import load_settings

TEXT = "# Relevé\n[shape]\nwoodland_diameter_m = 20\n"


@pytest.mark.parametrize("stored", [TEXT.encode(), TEXT.replace("\n", "\r\n").encode("utf-8-sig")])
def test_settings_read_the_same_as_windows_saves_them(tmp_path, stored):
    (tmp_path / "s.toml").write_bytes(stored)
    assert load_settings(tmp_path / "s.toml").shape.woodland_diameter_m == 20


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (b"[shape]\nwoodland_diamter = 20", r"Did you mean woodland_diameter_m under \[shape\]"),
        (b"woodland_diameter_m = 20", r"under \[shape\]"),
        (b"[shapes]\nfringe_m = 2", r"Did you mean \[shape\]"),
        (b"shape = 3", "is a section"),
        (b"[shape]\nfringe_m = 2,5", "line 2"),
        (b"[shape]\nfringe_m = '2'", "without quotes"),
        (b"[shape]\nfringe_m = nan", "from 0 to 30"),
        (b"[shape]\nlinear_compactness = 50", "from 0 to 1"),
        (TEXT.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_mistakes_are_explained(tmp_path, stored, message):
    (tmp_path / "s.toml").write_bytes(stored)
    with pytest.raises(HedgemapError, match=rf"s\.toml.*{message}"):
        load_settings(tmp_path / "s.toml")
