"""The one schema table, the writer, and QGIS styles."""
