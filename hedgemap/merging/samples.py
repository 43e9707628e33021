"""Combines reviewers' answers to one sample."""

from collections.abc import Sequence

import pandas as pd
import shapely

from hedgemap.audit.conflicts import Conflicts, Values
from hedgemap.audit.estimate import is_ticked, sample_answers
from hedgemap.classes import tidy
from hedgemap.geopackage.audit_schema import SAMPLE_LAYERS, SAMPLE_LINES
from hedgemap.geopackage.editing import put_rows
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.writer import add_layers, record
from hedgemap.merging.copies import signed
from hedgemap.merging.tables import add_columns, append_rows, column_types, read_values, write_values

_SAME_M = 0.01


def combine_samples(target: Inventory, sources: Sequence[Inventory]) -> list[str]:
    """Give the target the first sample of some inventories, and all their answers to it. Returns any cautions."""
    sampled = [source for source in sources if "sample" in source.provenance]
    if not sampled:
        return []
    first = sampled[0]
    if "sample" not in target.provenance:
        add_layers(
            target.path, target.crs, [one for one in first.known_layers() if one.name in SAMPLE_LAYERS], lambda _: []
        )
        for name in set(SAMPLE_LAYERS) - {"queue"}:
            append_rows(target.path, first.path, name)
    design = {"runs": list(first.runs)} | first.fact("sample")
    record(target.path, {"sample": design, "layers": sorted(target.layers | set(SAMPLE_LAYERS))})
    target = Inventory(target.path)
    conflicts = Conflicts()
    cautions = []
    for source in sampled:
        if _places(source) == _places(first):
            _combine_points(target, source, conflicts)
            _combine_squares(target, source, conflicts)
        else:
            cautions.append(f"{source.path.name} has another sample than {first.path.name}, which stays in that file.")
    conflicts.write(target)
    _unanswer(target, conflicts.rows)
    if set(design["runs"]) != set(target.runs):
        cautions.append(f"The sample is of {first.path.name} alone. To estimate the whole, draw a new one.")
    return cautions


def _places(source: Inventory) -> list[bytes]:
    return source.read("sample_key", ["shape"])["shape"].tolist()


def _versions(
    target: Inventory, source: Inventory, layer: str
) -> list[tuple[int, int, shapely.Geometry, list[Values]]]:
    """For each row that both have: its number in the target and in the sample, its shape, and the values of each."""
    # This refuses a row that was moved or copied.
    shapes = sample_answers(source, layer, "note").geometry
    add_columns(target.path, source.path, layer)
    columns = list(column_types(target.path, layer))
    mine, theirs = (read_values(one.path, layer, columns) for one in (target, source))
    rows = {values["number"]: row for row, values in mine.items()}
    lacking = [row for row, values in theirs.items() if values["number"] not in rows]
    for old, new in zip(lacking, append_rows(target.path, source.path, layer, lacking), strict=True):
        rows[theirs[old]["number"]], mine[new] = new, theirs[old]
    numbered = [(values["number"], values) for values in theirs.values() if values["number"] in shapes.index]
    return [(rows[number], number, shapes[number], [mine[rows[number]], values]) for number, values in numbered]


def _combine_points(target: Inventory, source: Inventory, conflicts: Conflicts) -> None:
    changes = {}
    for row, number, place, (mine, theirs) in _versions(target, source, "sample_points"):
        mine, theirs = (values | {"answer": tidy(values["answer"] or "")} for values in (mine, theirs))
        changes[row] = conflicts.reconcile("sample_points", number, place, [mine, signed(theirs, source)])
        if theirs["answer"]:
            changes[row] |= _signature(mine if mine["answer"] else {}, signed(theirs, source))
    write_values(target.path, "sample_points", changes)


def _combine_squares(target: Inventory, source: Inventory, conflicts: Conflicts) -> None:
    """Two reviewers' lines in one square would count twice, so the second's are only listed."""
    lines = [shapely.STRtree(one.read(SAMPLE_LINES.name).geometry.to_numpy()) for one in (target, source)]
    changes, added = {}, []
    for row, number, square, (mine, theirs) in _versions(target, source, "sample_squares"):
        theirs = signed(theirs, source)
        done = is_ticked(pd.Series([mine.pop("done"), theirs.pop("done")])).tolist()
        drawn = [_lines_in(square, tree) for tree in lines]
        changes[row] = conflicts.reconcile("sample_squares", number, square, [mine, theirs])
        if not done[1] and drawn[1].is_empty:
            continue
        is_begun = done[0] or not drawn[0].is_empty
        changes[row] |= _signature(mine if is_begun else {}, theirs) | {"done": any(done)}
        if not is_begun:
            added += list(shapely.get_parts(drawn[1]))
        elif not all(one.is_empty or other.buffer(_SAME_M).covers(one) for one, other in (drawn, drawn[::-1])):
            for values, own in zip((mine, theirs), drawn, strict=True):
                opinion = values | {"value": f"{own.length:.1f} m", "shape": own.wkt}
                conflicts.add("sample_squares", number, square, "lines", opinion)
    write_values(target.path, "sample_squares", changes)
    put_rows(target.path, SAMPLE_LINES, pd.DataFrame({"geometry": added}, [None] * len(added)))


def _lines_in(square: shapely.Geometry, lines: shapely.STRtree) -> shapely.MultiLineString:
    parts = shapely.get_parts(shapely.intersection(lines.geometries[lines.query(square)], square))
    return shapely.MultiLineString(list(parts[shapely.length(parts) > _SAME_M]))


def _signature(mine: Values, theirs: Values) -> Values:
    names = [name for values in (mine, theirs) for name in (values.get("reviewer") or "").split(", ") if name]
    return {
        "reviewer": ", ".join(dict.fromkeys(names)),
        "reviewed_at": max(mine.get("reviewed_at") or "", theirs["reviewed_at"]),
    }


def _unanswer(target: Inventory, disputes: list[Values]) -> None:
    """Points and squares in dispute play no part in an estimate until they are answered again."""
    for layer, field, column in (("sample_points", "answer", "answer"), ("sample_squares", "lines", "done")):
        numbers = {one["feature_id"] for one in disputes if (one["layer"], one["field"]) == (layer, field)}
        rows = read_values(target.path, layer, ["number"])
        write_values(target.path, layer, {row: {column: None} for row in rows if str(rows[row]["number"]) in numbers})
