"""Names for the rows of a user's layer, from a field that the user chose or one that looks right."""

from collections.abc import Sequence

import pandas as pd
from geopandas import GeoDataFrame

from hedgemap.errors import InputError, parameter

NAME_FIELDS = ("name", "zone", "nom", "naam", "label", "title")


def find_field(frame: GeoDataFrame, asked: str | None, given_as: str, file: str, likely: Sequence[str]) -> str | None:
    """The field that was asked for, or else the first with a likely name."""
    fields = [name for name in frame.columns if name != frame.active_geometry_name]
    if asked and asked not in fields:
        raise InputError(f"{file} has no field {asked}. Give {parameter(given_as)} one of: {', '.join(fields)}.")
    return asked or next((field for word in likely for field in fields if field.lower() == word), None)


def texts(frame: GeoDataFrame, field: str | None) -> pd.Series:
    """A field's values as text, with null for any that are blank. Names that look the same are the same."""
    values = (frame[field].convert_dtypes() if field else pd.Series(None, frame.index)).astype("string")
    values = values.str.normalize("NFC").str.replace("\N{NO-BREAK SPACE}", " ").str.strip()
    return values.mask(values.fillna("") == "")


def row_names(
    frame: GeoDataFrame, asked: str | None, given_as: str, file: str, noun: str, likely: Sequence[str] = NAME_FIELDS
) -> pd.Series:
    """Failing a likely field, the first text that differs in every row. A blank is the noun and the row's number."""
    distinct = (name for name, values in frame.items() if pd.api.types.is_string_dtype(values) and values.is_unique)
    field = find_field(frame, asked, given_as, file, likely) or next(distinct, None)
    return texts(frame, field).fillna(pd.Series([f"{noun} {row + 1}" for row in frame.index], frame.index))
