"""Layers for the CPU alone. With model.cpu_layers=false none of them is used."""
