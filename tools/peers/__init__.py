"""Check `fsdet import` against the projects whose checkpoints it converts."""
