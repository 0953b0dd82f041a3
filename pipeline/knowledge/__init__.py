"""Interpretations, speaker profiles and other knowledge, written by an external LLM."""
