"""Labels and images: readers, benchmarks, shots and generated scenes."""
