"""HALD-FSOD's three parts. None of them has a learnable parameter."""
