"""The habitat that planting could connect: unbroken pieces of hedgerow, woods and sizeable patches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from hedgemap.geometry.seams import components
from hedgemap.geopackage.queries import counted_hedgerows
from hedgemap.geopackage.reader import Inventory
from hedgemap.measure.links import habitats

CROSSABLE_M = 5.0
"""An opening up to this wide, such as a gateway, breaks nothing. It is the limit in condition test B2."""
_UNMEASURED_WIDTH_M = 2.0


@dataclass(frozen=True)
class Habitat:
    pieces: pd.DataFrame
    """`feature_id`, `area_m2`, `hedgerow_m`, `is_wood`, `truncated` and `geometry`."""
    gaps: pd.DataFrame
    """Those that break a hedgerow: `hedgerow_id` and `geometry`."""

    @classmethod
    def read(cls, source: Inventory) -> Habitat:
        hedgerows = counted_hedgerows(source, ["feature_id", "width_m"]).reset_index(drop=True)
        gaps = source.read("gaps", ["hedgerow_id"])
        gaps = gaps[
            gaps.hedgerow_id.isin(hedgerows.feature_id) & (shapely.length(gaps.geometry.to_numpy()) > CROSSABLE_M)
        ]
        woody = [_woods_and_patches(rows) for rows in source.batches("woody", ["feature_id", "class", "truncated"])]
        pieces = pd.concat([_unbroken(hedgerows, gaps), *woody], ignore_index=True)
        return cls(pieces, gaps.reset_index(drop=True))

    @cached_property
    def tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.pieces.geometry.to_numpy())

    @cached_property
    def groups(self) -> np.ndarray:
        """For each piece, a number that it shares with all those that it is connected to."""
        return components(len(self.pieces), *self.tree.query(self.tree.geometries, "dwithin", CROSSABLE_M))


def _unbroken(hedgerows: pd.DataFrame, gaps: pd.DataFrame) -> pd.DataFrame:
    lines = hedgerows.geometry.to_numpy().copy()
    cuts = shapely.buffer(gaps.geometry.to_numpy(), 0.1, cap_style="flat")
    own_gaps = gaps.groupby("hedgerow_id").indices
    for number, name in hedgerows.feature_id[hedgerows.feature_id.isin(own_gaps)].items():
        lines[number] = lines[number].difference(shapely.union_all(cuts[own_gaps[name]]))
    parts, owner = shapely.get_parts(lines, return_index=True)
    lengths_m, widths_m = shapely.length(parts), hedgerows.width_m.astype(float).fillna(_UNMEASURED_WIDTH_M).to_numpy()
    names = hedgerows.feature_id.to_numpy()[owner]
    pieces = {"feature_id": names, "area_m2": lengths_m * widths_m[owner], "hedgerow_m": lengths_m, "geometry": parts}
    return pd.DataFrame(pieces).assign(is_wood=False, truncated=False)[lengths_m > 0]


def _woods_and_patches(woody: pd.DataFrame) -> pd.DataFrame:
    rows = habitats(woody.assign(whole_area_m2=shapely.area(woody.geometry.to_numpy())))
    return rows[["feature_id", "truncated", "geometry"]].assign(
        area_m2=rows.whole_area_m2, hedgerow_m=0.0, is_wood=rows["class"] == "woodland"
    )
