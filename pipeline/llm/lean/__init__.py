"""Layers that give what the stock ones give, with less memory and less work."""
