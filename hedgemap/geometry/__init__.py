"""Probability rasters to whole polygons and lines; the shape rule."""
