"""The benchmarks. `scripts/benchmark` runs them; pytest does not."""
