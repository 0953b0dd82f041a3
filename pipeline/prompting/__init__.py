"""The five parts of a prompt, as token ids within a budget."""
