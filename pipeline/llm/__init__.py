"""Language models: loading, chat frames, prefix trees, label scoring, decoding and vLLM."""
