"""Difficulty, buckets and schedules. Nothing here knows of a model."""
