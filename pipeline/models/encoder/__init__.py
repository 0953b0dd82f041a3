"""The context encoder, which labels every turn of a window of the dialogue in one pass."""
