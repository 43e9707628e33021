"""Prints docs/geopackage.md's tables of layers and fields:  python workflows/schema_docs.py"""

from hedgemap.geopackage.schema import LAYERS

TYPES = {str: "text", int: "integer", float: "real", bool: "boolean"}

for layer in LAYERS.values():
    print(f"### `{layer.name}`\n\n{layer.geometry}. {layer.meaning}\n\n| field | type | meaning |\n|---|---|---|")
    for field in layer.fields:
        values = f" One of {', '.join(f'`{value}`' for value in layer.colours)}." * (field.name == layer.styled_by)
        print(f"| `{field.name}` | {TYPES[field.type]} | {field.label}. {field.meaning}{values} |")
    print()
