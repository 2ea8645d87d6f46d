"""Ratios to baselines, measured in one run. See docs/performance.md."""
