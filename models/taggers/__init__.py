"""Jet taggers, plain and decorrelated from the jet mass."""
