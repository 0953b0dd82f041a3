"""The language model: loading, prefix trees, label scoring and the saved folder."""
