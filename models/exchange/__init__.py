"""Models in and out of the formats of ATLAS and CMS."""
