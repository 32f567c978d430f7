"""Timings and accuracy checks whose results stand in docs/performance.md."""
