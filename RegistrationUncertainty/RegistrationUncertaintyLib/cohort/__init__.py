"""Many cases: in local processes or on a Dask cluster, resumable, and listed worst first."""
