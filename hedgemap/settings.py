"""The thresholds that define an inventory, and the TOML file that changes them."""

import math
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field, fields, is_dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from hedgemap.errors import InputError, parameter
from hedgemap.paths import PathLike


def _number(default: float, least: float = 0, most: float = math.inf) -> float:
    return field(default=default, metadata={"limits": (least, most)})


class _Checked:
    """Refuses a value outside its limits, whether it came from a file or from Python."""

    def __post_init__(self) -> None:
        for setting in fields(self):  # type: ignore[arg-type]
            value, (least, most) = getattr(self, setting.name), setting.metadata.get("limits", (0, 0))
            if choices := setting.metadata.get("choices"):
                if value not in choices:
                    raise InputError(f"{setting.name} is {value!r}. Choose from {', '.join(choices)}.")
            elif isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
                limits = f"from {least:g} to {most:g}" if most < math.inf else f"of at least {least:g}"
                raise InputError(f"{setting.name} is {value!r}. Give a number {limits}, without quotes.")


@dataclass(frozen=True)
class ShapeRule(_Checked):
    """Sorts whole canopy features into woodland, linear features and patches."""

    woodland_diameter_m: float = _number(30.0, 5, 100)
    glade_m2: float = _number(100.0, 0, 1000)
    fringe_m: float = _number(10.0, 0, 30)
    linear_compactness: float = _number(0.5, 0, 1)
    least_woodland_m2: float = _number(0.0)
    least_linear_m: float = _number(0.0)
    least_patch_m2: float = _number(0.0)


@dataclass(frozen=True)
class Hedgerows(_Checked):
    """What counts as a hedgerow or a wall, and as which kind."""

    least_length_m: float = _number(20.0, 5, 60)
    longest_gap_m: float = _number(20.0, 0, 40)
    least_elongation: float = _number(2.0, 1, 20)
    belt_width_m: float = _number(15.0)
    tree_height_m: float = _number(6.0, 2)
    height_error_m: float = _number(0.3)
    width_error_m: float = _number(0.5)


@dataclass(frozen=True)
class Outlines(_Checked):
    """How probabilities become polygons."""

    threshold: float = _number(0.5, 0.01, 0.99)
    smoothing_m: float = _number(0.35, 0, 2)
    tolerance_m: float = _number(0.25, 0, 5)
    least_woody_m2: float = _number(1.0)
    least_building_m2: float = _number(8.0)
    least_ground_m2: float = _number(50.0, 0, 1000)

    @property
    def fine_enough_m(self) -> float:
        """The pixel size below which smoothing leaves nothing more to trace."""
        return min(max(self.smoothing_m / 0.7, 0.05), 0.5)

    @property
    def level(self) -> float:
        """The threshold, half way between two bytes so that no pixel lies on an outline."""
        return math.floor(self.threshold * 255) + 0.5


@dataclass(frozen=True)
class Cleanup(_Checked):
    """How the speckle is taken out of ground classes."""

    method: str = field(default="none", metadata={"choices": ("none", "majority", "weighted_majority", "superpixels")})
    radius_m: float = _number(2.0, 1, 4)


@dataclass(frozen=True)
class Lidar(_Checked):
    resolution_m: float = _number(1.0, 0.25, 5)


@dataclass(frozen=True)
class Settings:
    shape: ShapeRule = ShapeRule()
    hedgerows: Hedgerows = Hedgerows()
    outlines: Outlines = Outlines()
    cleanup: Cleanup = Cleanup()
    lidar: Lidar = Lidar()


DEFINITIONS = {
    "default": Settings(),
    "national_forest_inventory": Settings(ShapeRule(woodland_diameter_m=20, least_woodland_m2=5000)),
    "copernicus_small_woody_features": Settings(
        ShapeRule(linear_compactness=0.75, least_woodland_m2=5000, least_linear_m=50, least_patch_m2=200),
        Hedgerows(least_length_m=50),
    ),
}


def load_settings(source: PathLike | Settings | None) -> Settings:
    if source is None or isinstance(source, Settings):
        return source or Settings()
    changes = read_toml(Path(source), "settings")
    try:
        return _updated(_definition(str(changes.pop("definition", "default"))), changes)
    except InputError as error:
        raise InputError(f"{Path(source).name}: {error.message.template}") from None


def read_toml(path: Path, given_as: str) -> dict[str, Any]:
    try:
        return tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check the path given to {parameter(given_as)}."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path.name} is not valid TOML: {error}. Write each line as name = value.") from None


def stored_settings(sections: dict[str, Any]) -> Settings:
    """From an inventory's provenance."""
    return _updated(Settings(), sections)


def _definition(name: str) -> Settings:
    if name not in DEFINITIONS:
        raise InputError(f"{name} is not a definition. Choose from {', '.join(DEFINITIONS)}.")
    return DEFINITIONS[name]


def _updated(current: Any, changes: dict[str, Any]) -> Any:
    names = [setting.name for setting in fields(current)]
    values = {}
    for name, value in changes.items():
        if name not in names:
            raise InputError(f"{name} is not a setting here. {_suggest(name, names)}")
        section = getattr(current, name)
        if is_dataclass(section) and not isinstance(value, dict):
            raise InputError(f"{name} is a section. Write [{name}] on a line of its own, above its settings.")
        values[name] = _updated(section, value) if is_dataclass(section) else value
    return replace(current, **values)


def _suggest(name: str, nearby: Collection[str]) -> str:
    places = {"definition": "definition, above the first section"}
    for section, values in vars(Settings()).items():
        places[section] = f"[{section}]"
        places |= {setting: f"{setting} under [{section}]" for setting in vars(values)}
    close = get_close_matches(name.lower(), places, n=1)
    return f"Did you mean {places[close[0]]}?" if close else f"Choose from {', '.join(nearby)}."
