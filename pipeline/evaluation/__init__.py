"""The evaluate stage, its report, and the audit of a dataset."""
