"""The papers' experiments: many training runs, resumable, here or on a Dask cluster."""
