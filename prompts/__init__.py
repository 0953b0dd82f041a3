"""Jinja templates: the only place that holds prompt wording."""
