"""HTCondor: Dask workers as jobs, and batch jobs under a DAG.

Submit files hold only names of our own, relative to the folder that they are submitted from. Users'
text travels inside files, where neither HTCondor nor a shell can take it for syntax.
"""
