"""Makes edits to a copy of an inventory: its features, their measures, and what hangs on them."""

from collections import defaultdict
from itertools import count

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit.carrying import rows_near
from hedgemap.audit.remeasuring import ReadHeight, Row, land_around, measure_line, measure_polygon
from hedgemap.audit.reviews import DRAWN, RESHAPED, Edit, rows_where
from hedgemap.audit.topology import mend_topology
from hedgemap.geometry.outlines import polygons_of
from hedgemap.geopackage.editing import delete_rows, put_rows
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import ACCEPTED, REJECTED, REVIEWED
from hedgemap.inventory.condition import carbon_t

_SLIVER_M2 = 1e-3
_IN_HEDGEROW_M = 3


class Correction:
    """One round of edits. Features that it adds are named after the round."""

    def __init__(self, target: Inventory, round_number: int, read_height: ReadHeight | None) -> None:
        self.target, self.read_height = target, read_height
        self._ids = (f"R{round_number}_{number}" for number in count(1))
        self._round = round_number

    def apply(self, edits: list[Edit]) -> None:
        rows: dict[str, list[Row]] = defaultdict(list)
        spent: dict[str, set[int]] = {}
        for layer in (name for name in REVIEWED if name in self.target.layers):
            own = [edit for edit in edits if edit.layer == layer]
            numbers = {edit.row for edit in own if edit.row is not None}
            old = rows_where(self.target, layer, "rowid", numbers, self.target.schema[layer].names).to_dict("index")
            for edit in sorted(own, key=lambda edit: (edit.original is None, -edit.shape.length)):
                rows[edit.target(self.target.schema)] += self._rows(edit, old.get(edit.row, {}), numbers)
            spent[layer] = numbers
        rows["ground"] += self._vacated_ground(edits, rows["ground"])
        for layer, numbers in spent.items():
            delete_rows(self.target.path, layer, numbers)
        for layer in ("ground", "buildings", "woody"):
            self._put_polygons(layer, rows[layer])
        self._put(
            "trees",
            [
                {"kind": "lone_tree"} | {k: v for k, v in row.items() if v is not None or k != "kind"}
                for row in rows["trees"]
            ],
        )
        moved = [
            e for e in edits if "hedgerows" in (e.layer, e.target(self.target.schema)) and _is_recut(e, self.target)
        ]
        self._disown({edit.feature_id for edit in moved if edit.original and edit.layer == "hedgerows"})
        for layer in ("walls", "hedgerows"):
            self._put_lines(layer, rows[layer])
        canopy = [edit for edit in edits if "woody" in (edit.layer, edit.target(self.target.schema))]
        mend_topology(self.target, moved, [edit for edit in canopy if edit.review not in (ACCEPTED, None)], self._round)

    def _rows(self, edit: Edit, old: Row, unclaimed: set[int]) -> list[Row]:
        """The first piece to ask for an edit's row takes it over, with its id and any columns of the user's own."""
        if edit.review == REJECTED:
            return []
        layer = self.target.schema[edit.target(self.target.schema)]
        stays, rows = layer.name == edit.layer, []
        pieces = polygons_of(edit.shape)[0] if layer.geometry == "Polygon" else shapely.get_parts(edit.shape)
        for piece in sorted(pieces, key=lambda piece: -piece.length):
            row = {name: old.get(name) if pd.notna(old.get(name)) else None for name in layer.names} | {"row": None}
            if stays and edit.row in unclaimed and (edit.original or edit.shape.equals(old.get("geometry"))):
                unclaimed.remove(edit.row)
                row["row"] = edit.row
            if row["row"] is None or edit.original is None:
                row |= {"feature_id": next(self._ids), "part": 1}
            if edit.review == DRAWN or not stays:
                row["confidence"] = None
            if edit.named and layer.styled_by:
                row[layer.styled_by] = edit.named
            row["stale"] = len(pieces) > 1 or _is_recut(edit, self.target)
            if edit.vouched:
                review = row["review"] if edit.review in (None, ACCEPTED) and row["review"] else edit.review
                row |= {"verdict": review and ACCEPTED, "review": review, "note": edit.note}
            rows.append(row | {"geometry": piece, "original": edit.original if stays else None, "named": edit.named})
        return rows

    def _vacated_ground(self, edits: list[Edit], painted: list[Row]) -> list[Row]:
        """Ground has no holes, so land that a correction leaves is unknown."""
        left = [e.original for e in edits if e.layer == "ground" and e.original and e.review in (REJECTED, RESHAPED)]
        rest = shapely.union_all(left).difference(shapely.union_all([row["geometry"] for row in painted]))
        return [
            self._new_polygon({"class": "unknown"}, piece) for piece in polygons_of(rest)[0] if piece.area > _SLIVER_M2
        ]

    def _new_polygon(self, like: Row, shape: shapely.Polygon) -> Row:
        own = {"row": None, "feature_id": next(self._ids), "part": 1, "original": None, "stale": True}
        return {"named": None} | like | own | {"geometry": shape}

    def _put_polygons(self, layer: str, rows: list[Row]) -> None:
        """What the reviewer drew wins wherever it overlaps, so that no land is counted twice."""
        brushes = [row for row in rows if row["stale"]]
        if brushes:
            shapes = np.array([row["geometry"] for row in brushes])
            known = {row["row"] for row in rows}
            beneath = rows_near(self.target, layer, self.target.schema[layer].names, shapes, 0).to_dict("index")
            bystanders = [
                old | {"row": number, "original": old["geometry"], "named": None, "stale": False, "bystander": True}
                for number, old in beneath.items()
                if number not in known
            ]
            order = [*bystanders, *(row for row in rows if not row["stale"]), *brushes]
            rows = [
                piece
                for place, row in enumerate(order)
                for piece in self._trimmed(layer, row, shapes[max(place + 1 - len(order) + len(brushes), 0) :])
            ]
        for row in rows:
            row |= measure_polygon(row, layer, self.target, self.read_height) if row["stale"] else {}
        self._put(layer, [row for row in rows if row["stale"] or not row.get("bystander")])

    def _trimmed(self, layer: str, row: Row, above: np.ndarray) -> list[Row]:
        shape = row["geometry"]
        rest = shape.difference(shapely.union_all(above[shapely.intersects(shape, above)]))
        if layer == "ground" and row["stale"]:
            rest = rest.intersection(
                shapely.union_all(self.target.surveyed[shapely.intersects(shape, self.target.surveyed)])
            )
        if shape.area - rest.area < _SLIVER_M2:
            return [row]
        pieces = sorted(
            (piece for piece in polygons_of(rest)[0] if piece.area > _SLIVER_M2), key=lambda piece: -piece.area
        )
        if not pieces:
            delete_rows(self.target.path, layer, filter(None, [row["row"]]))
        return [row | {"geometry": piece, "stale": True} for piece in pieces[:1]] + [
            self._new_polygon(row, piece) for piece in pieces[1:]
        ]

    def _disown(self, hedgerow_ids: set[str | None]) -> None:
        """A hedgerow that has gone or moved loses its gaps, and its trees stand alone until it is measured again."""
        gaps, trees = (
            rows_where(self.target, name, "hedgerow_id", hedgerow_ids, ["hedgerow_id"]) for name in ("gaps", "trees")
        )
        delete_rows(self.target.path, "gaps", gaps.index)
        put_rows(self.target.path, self.target.schema["trees"], trees.assign(kind="lone_tree", hedgerow_id=None))

    def _put_lines(self, layer: str, rows: list[Row]) -> None:
        nearby: dict[tuple[float, ...], list[Row]] = defaultdict(list)
        for row in rows:
            if row["stale"]:
                nearby[tuple(np.array(row["geometry"].bounds[:2]) // 500)].append(row)
            elif layer == "hedgerows" and row["width_m"] is not None and row["gap_fraction"] is not None:
                standing_m2 = row["width_m"] * row["length_m"] * (1 - row["gap_fraction"])
                is_hedge = str(row["kind"]).startswith("hedge")
                row |= (
                    {}
                    if is_hedge == (row["carbon_low_t"] is not None)
                    else carbon_t(standing_m2 if is_hedge else np.nan)
                )
        for group in nearby.values():
            lines = np.array([row["geometry"] for row in group])
            land = land_around(lines, self.target, self.read_height)
            trees = rows_near(self.target, "trees", ["hedgerow_id", "height_m"], lines, _IN_HEDGEROW_M)
            trees = trees[trees.hedgerow_id.isna() & ~(trees.height_m < self.target.settings.hedgerows.tree_height_m)]
            for row in group:
                own = trees[
                    shapely.dwithin(trees.geometry.to_numpy(), row["geometry"], _IN_HEDGEROW_M) & (layer == "hedgerows")
                ]
                trees, name = trees.drop(own.index), row["feature_id"]
                measures, gaps = measure_line(row, layer, land, own, self.target)
                row |= measures
                put_rows(
                    self.target.path, self.target.schema["trees"], own.assign(kind="hedgerow_tree", hedgerow_id=name)
                )
                self._put(
                    "gaps",
                    [
                        {
                            "row": None,
                            "feature_id": f"{name}_gap_{n}",
                            "hedgerow_id": name,
                            "length_m": gap.length,
                            "geometry": gap,
                        }
                        for n, gap in enumerate(gaps, start=1)
                    ],
                )
        self._put(layer, rows)

    def _put(self, layer: str, rows: list[Row]) -> None:
        if rows:
            put_rows(self.target.path, self.target.schema[layer], pd.DataFrame(rows).set_index("row"))


def _is_recut(edit: Edit, target: Inventory) -> bool:
    """Whether its shape or its layer is not what was mapped."""
    return (
        edit.review == REJECTED
        or edit.target(target.schema) != edit.layer
        or edit.review in (DRAWN, RESHAPED)
        or not edit.shape.equals_exact(edit.original, 1e-6)
    )
