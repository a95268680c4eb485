"""Predicting any CUDA kernel from its SASS. docs/simulator.md says how."""
