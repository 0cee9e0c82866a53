"""Work on many cores: threads on this machine, or a Dask cluster."""
