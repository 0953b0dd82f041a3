"""Emotion recognition in conversation with prompts, retrieval and curriculum learning."""
