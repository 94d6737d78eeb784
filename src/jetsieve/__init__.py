"""Columnar pile-up rejection and mass-decorrelated jet tagging."""
