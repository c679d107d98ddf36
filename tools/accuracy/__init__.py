"""Data folders for the experiments of docs/benchmarks.md, which `fsdet sweep` then runs."""
