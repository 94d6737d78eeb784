"""The map of `Flat`: the background's distribution of a score at each mass and pT."""
