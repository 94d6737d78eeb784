"""The studies: training from files, metrics, figures and the report."""
