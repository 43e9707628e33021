"""An inventory's schema, its reading and writing as a GeoPackage or as GeoParquet, and its QGIS styles."""
