"""The plan, monitor and loop that every model family trains with."""
