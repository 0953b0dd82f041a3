"""Interpretations and speaker profiles, written by an external LLM."""
