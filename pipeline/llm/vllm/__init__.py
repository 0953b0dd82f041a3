"""vLLM, for writing knowledge and for scoring labels."""
