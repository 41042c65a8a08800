"""The benchmarks that `doa benchmark` runs."""
