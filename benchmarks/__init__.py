"""jetsieve beside the best honest peers, in one run. Start with `python -m benchmarks --help`."""
