"""Bundled recipes and the demo's dialogues."""
