"""QGIS styles, which load by default from the `layer_styles` table."""

from xml.etree.ElementTree import Element, SubElement, tostring

import pyarrow as pa

from hedgemap.geopackage.schema import Layer

_OPACITY = {"woody": 200, "buildings": 220, "ground": 150}


def style_table(layers: list[Layer]) -> pa.Table:
    return pa.Table.from_pylist(
        [
            {
                "f_table_catalog": "",
                "f_table_schema": "",
                "f_table_name": layer.name,
                "f_geometry_column": "geom",
                "styleName": layer.name,
                "styleQML": qml(layer),
                "styleSLD": "",
                "useAsDefault": True,
                "description": layer.meaning,
                "owner": "",
                "ui": "",
                "update_time": "",
            }
            for layer in layers
        ]
    )


def qml(layer: Layer) -> str:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology|Fields")
    kind = "categorizedSymbol" if layer.styled_by else "singleSymbol"
    renderer = SubElement(root, "renderer-v2", type=kind, attr=layer.styled_by)
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for number, (value, colour) in enumerate(layer.colours.items()):
        label = value.replace("_", " ").capitalize()
        SubElement(categories, "category", value=value, label=label, symbol=str(number), render="true")
        symbol_type, painter, options = _symbol(layer, colour)
        symbol = SubElement(symbols, "symbol", name=str(number), type=symbol_type, alpha="1")
        holder = SubElement(SubElement(symbol, "layer", {"class": painter, "enabled": "1"}), "Option", type="Map")
        for name, setting in options.items():
            SubElement(holder, "Option", name=name, value=setting, type="QString")
    aliases = SubElement(root, "aliases")
    for index, field in enumerate(layer.fields, start=1):
        SubElement(aliases, "alias", field=field.name, index=str(index), name=field.label)
    return tostring(root, encoding="unicode")


def _symbol(layer: Layer, colour: str) -> tuple[str, str, dict[str, str]]:
    rgb = ",".join(str(channel) for channel in bytes.fromhex(colour[1:]))
    if layer.geometry == "Point":
        return "marker", "SimpleMarker", {"color": f"{rgb},255", "outline_color": "255,255,255,255", "size": "1.6"}
    if layer.geometry == "LineString":
        return "line", "SimpleLine", {"line_color": f"{rgb},255", "line_width": "0.6", "capstyle": "round"}
    if layer.name not in _OPACITY:
        return (
            "fill",
            "SimpleFill",
            {"style": "no", "color": f"{rgb},255", "outline_color": f"{rgb},255", "outline_style": "dash"},
        )
    # No outline, so that the cuts in a large feature do not show.
    return "fill", "SimpleFill", {"color": f"{rgb},{_OPACITY[layer.name]}", "outline_style": "no"}
