"""One file for each way of reaching an LLM."""
