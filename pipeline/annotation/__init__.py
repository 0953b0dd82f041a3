"""Which turns a person should label next, and the sheet to do it in."""
