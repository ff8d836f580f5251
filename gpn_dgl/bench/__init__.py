"""Benchmarks: each stage beside its peers and its floor, and scaling over workers."""
