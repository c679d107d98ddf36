"""The model file, surgery on it, and other projects' weights."""
