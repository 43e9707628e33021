"""Whether two inventories were made alike. Whatever only one of them could see shows as change."""

from hedgemap.geopackage.reader import Inventory


def unlike_surveys(old: Inventory, new: Inventory) -> list[str]:
    sources = [
        set(one.read("coverage", ["sources"]).sources.str.split(" + ", regex=False).explode()) for one in (old, new)
    ]
    differences = {
        "kinds of input": sources[0] != sources[1],
        "models": old.provenance.get("model_sha256") != new.provenance.get("model_sha256"),
        "settings": old.settings != new.settings,
    }
    return [
        f"The two were mapped with different {what}, so some of this is not real change. Map both alike."
        for what, differ in differences.items()
        if differ
    ]
