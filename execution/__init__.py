"""A processor over a fileset: the plan, the ledger, Dask, and the stored result."""
