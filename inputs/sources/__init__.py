"""Column sources: one for each container, and one for NanoEvents."""
