"""Prints docs/geopackage.md's tables of layers and fields:  python workflows/schema_docs.py"""

from hedgemap.geopackage import audit_schema as audit
from hedgemap.geopackage import farm_schema as farms
from hedgemap.geopackage import result_schema as results
from hedgemap.geopackage.schema import LAYERS

TYPES = {str: "text", int: "integer", float: "real", bool: "boolean", bytes: "blob"}
SECTIONS = {
    "An inventory's layers": LAYERS.values(),
    "What an audit adds": audit.AUDIT_LAYERS.values(),
    "What `change` and `similar` write": (results.CHANGES, results.AREA_CHANGES, results.ID_LINKS, results.MATCHES),
    "What `change` writes against a layer of lines": (results.MAP_CHANGES, results.MATCHED_HEDGEROWS),
    "What `learn` writes": (results.PROPOSED_CLICKS,),
    "What `schedule` writes": (farms.PARCELS, farms.SCHEDULE, farms.HOLDINGS),
    "What `plan` writes": (farms.OPPORTUNITIES, farms.ISOLATED_WOODS),
}

for title, layers in SECTIONS.items():
    print(f"## {title}\n")
    for layer in layers:
        kind = {"": "A table", "Unknown": "Any geometry"}.get(layer.geometry, layer.geometry)
        print(f"### `{layer.name}`\n\n{kind}. {layer.meaning}\n\n| field | type | meaning |\n|---|---|---|")
        for field in layer.fields:
            values = f" One of {', '.join(f'`{value}`' for value in layer.colours)}." * (field.name == layer.styled_by)
            print(f"| `{field.name}` | {TYPES[field.type]} | {field.label}. {field.meaning}{values} |")
        print()
