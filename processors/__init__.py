"""The coffea processors: select, apply models, fill histograms."""
