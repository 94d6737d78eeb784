"""Pythia 8, FastJet and a parametric detector. It stands in for no experiment's simulation."""
