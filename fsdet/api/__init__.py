"""Whole jobs, as the commands and tools run them."""
