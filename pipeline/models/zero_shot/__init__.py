"""An LLM that is prompted for each label, and not trained."""
