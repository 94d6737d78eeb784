"""The learnt association of jets with vertices."""
