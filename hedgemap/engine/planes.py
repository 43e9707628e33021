"""Rasters that only the run itself reads: compressed tiles in an Arrow file, several times faster than a GeoTIFF."""

from itertools import product
from typing import IO

import numpy as np
import pyarrow as pa

_SIDE = 256
_OPTIONS = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", -3), use_threads=False)
Part = tuple[slice, slice]


def write_planes(file: IO[bytes], values: np.ndarray) -> None:
    """`values` has its bands first."""
    schema = pa.schema({"values": pa.from_numpy_dtype(values.dtype)}, {"shape": " ".join(map(str, values.shape))})
    with pa.ipc.new_file(file, schema, options=_OPTIONS) as writer:
        for top, left in product(*(range(0, size, _SIDE) for size in values.shape[1:])):
            writer.write_batch(pa.record_batch([values[:, top : top + _SIDE, left : left + _SIDE].ravel()], schema))


def read_planes(source: str | IO[bytes], part: Part) -> np.ndarray:
    """Every band of some rows and columns."""
    rows, columns = part
    with pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False)) as reader:
        bands, height, width = map(int, reader.schema.metadata[b"shape"].split())
        shape = bands, rows.stop - rows.start, columns.stop - columns.start
        values = np.empty(shape, reader.schema.types[0].to_pandas_dtype())
        for (down, to_rows, from_rows), (across, to_columns, from_columns) in product(_spans(rows), _spans(columns)):
            tile = reader.get_batch(down * -(-width // _SIDE) + across)[0].to_numpy()
            tile = tile.reshape(bands, min(_SIDE, height - down * _SIDE), -1)
            values[:, to_rows, to_columns] = tile[:, from_rows, from_columns]
    return values


def _spans(wanted: slice) -> list[tuple[int, slice, slice]]:
    """Along one axis: the number of each tile that is needed, and where it lies in the result and in itself."""
    spans = []
    for number in range(wanted.start // _SIDE, -(-wanted.stop // _SIDE)):
        corner = number * _SIDE
        start, stop = max(corner, wanted.start), min(corner + _SIDE, wanted.stop)
        spans.append((number, slice(start - wanted.start, stop - wanted.start), slice(start - corner, stop - corner)))
    return spans
