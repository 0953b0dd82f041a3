"""Bundled experiments: variants x seeds -> one table."""
