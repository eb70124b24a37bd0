"""Any function over threads, Dask workers or shards."""
