"""The demonstration bank: building it and searching it."""
