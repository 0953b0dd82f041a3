"""Experiments: variants x seeds -> one table."""
