"""Figures. Each takes a result or a model and an optional `ax`, and returns the axes."""
