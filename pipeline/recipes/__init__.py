"""Recipes: their settings, their YAML files, and a first one for a user's data."""
