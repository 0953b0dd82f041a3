"""Definitions of demonstration banks."""
