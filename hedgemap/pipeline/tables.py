"""Tables with a `geometry` column, passed between stages on disk."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import shapely


def write_table(path: Path, table: pa.Table) -> None:
    with path.open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def read_table(path: Path) -> pa.Table:
    with pa.ipc.open_file(str(path)) as reader:
        return reader.read_all()


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    table = pa.Table.from_pandas(frame.drop(columns="geometry"), preserve_index=False, nthreads=1)
    write_table(path, table.append_column("geometry", pa.array(shapely.to_wkb(frame.geometry.to_numpy()), pa.binary())))


def read_frame(path: Path, rows: Sequence[int] | None = None) -> pd.DataFrame:
    table = read_table(path)
    frame = (table if rows is None else table.take(pa.array(rows, pa.int64()))).to_pandas(use_threads=False)
    return frame.assign(geometry=shapely.from_wkb(frame.geometry.to_numpy(object)))
