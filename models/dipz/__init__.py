"""DIPz: a Deep Sets network that gives each jet its z origin, from its tracks."""
