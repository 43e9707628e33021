"""Tiles, Dask and resuming: the only part that knows about workers."""
