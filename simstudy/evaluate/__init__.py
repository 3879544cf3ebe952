"""Validation splits, the choice of reference sets, and metrics."""
