"""Races against the peers. docs/benchmarks.md gives the method; run `scripts/benchmark`."""
