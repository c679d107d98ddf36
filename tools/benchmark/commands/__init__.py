"""Every command and the Python API as whole processes, on a small and a large input."""
