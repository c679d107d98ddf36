"""The experiments behind docs/benchmarks.md. Each goes on where it stopped."""
