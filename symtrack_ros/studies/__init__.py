"""Many runs, resumable, here or on a Dask cluster; and the study of faults."""
