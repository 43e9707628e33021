"""The folder that `fetch` leaves: which of its files to map, where, and whose they are."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from hedgemap.errors import InputError, parameter
from hedgemap.options import Options, Survey

MANIFEST_NAME, AREA_NAME = "survey.json", "area.gpkg"


@dataclass(frozen=True)
class Manifest:
    area: str
    """A digest of the land that was asked for."""
    files: dict[str, list[str]] = field(default_factory=dict)
    """By role, relative to the folder. Empty until all have arrived."""
    credits: list[str] = field(default_factory=list)
    unsurveyed_ha: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        try:
            return cls(**json.loads((folder / MANIFEST_NAME).read_text(encoding="utf-8")))
        except OSError, ValueError, TypeError:
            raise InputError(f"{folder} has no readable {MANIFEST_NAME}. Give a folder that fetch made.") from None

    def write(self, folder: Path) -> None:
        draft = (folder / MANIFEST_NAME).with_suffix(".partial")
        draft.write_text(json.dumps(asdict(self), ensure_ascii=False, indent=2), encoding="utf-8")
        draft.replace(folder / MANIFEST_NAME)


def with_fetched(survey: Survey, options: Options) -> tuple[Survey, Options]:
    """With the files and area of any fetched folder, wherever the user has given none of their own."""
    if not survey.fetched:
        return survey, options
    folder = Path(survey.fetched).expanduser()
    listed = Manifest.read(folder).files
    if not listed:
        raise InputError(f"{parameter('fetched', folder)} is unfinished. Run the same fetch again to carry on.")
    has_own_heights = survey.lidar or survey.dsm or survey.height
    roles = ["imagery", *(["dsm", "dtm"] if listed.get("dsm") and not has_own_heights else [])]
    files: dict[str, Any] = {
        role: getattr(survey, role) or [folder / name for name in listed.get(role, ())] for role in roles
    }
    return replace(survey, **files), replace(options, aoi=options.aoi or folder / AREA_NAME)


def fetched_facts(survey: Survey) -> dict[str, Any]:
    """For the provenance of an inventory."""
    if not survey.fetched:
        return {}
    manifest = Manifest.read(Path(survey.fetched).expanduser())
    return {"data_credits": manifest.credits, "unsurveyed_ha": manifest.unsurveyed_ha}
