"""Attention over a prefix tree, by the way that suits the device."""
