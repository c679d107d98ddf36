"""The data folders and measurements behind the docs' figures, other than speed."""
