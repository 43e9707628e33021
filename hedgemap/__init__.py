"""Inventories of hedgerows, woods and ground cover from aerial imagery and LiDAR."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgemap.errors import HedgemapError
from hedgemap.options import Masks, Options, Survey

if TYPE_CHECKING:
    from hedgemap.inventory.summary import summarise
    from hedgemap.pipeline.demo import demo
    from hedgemap.pipeline.inspection import inspect
    from hedgemap.pipeline.lidar import lidar
    from hedgemap.pipeline.mapping import map, vectorise
    from hedgemap.settings import Settings

__version__ = "0.1.0"
__all__ = [
    "HedgemapError",
    "Masks",
    "Options",
    "Settings",
    "Survey",
    "demo",
    "inspect",
    "lidar",
    "map",
    "summarise",
    "vectorise",
]

# Imported on first use, so that `hedgemap --help` does not wait for GDAL.
_HOMES = {
    "Settings": "settings",
    "demo": "pipeline.demo",
    "inspect": "pipeline.inspection",
    "lidar": "pipeline.lidar",
    "map": "pipeline.mapping",
    "summarise": "inventory.summary",
    "vectorise": "pipeline.mapping",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hedgemap' has no attribute {name!r}")
    return getattr(import_module(f"hedgemap.{_HOMES[name]}"), name)
