"""All of Dask, and no mathematics."""
