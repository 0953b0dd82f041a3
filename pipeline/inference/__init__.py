"""Use a trained model: in Python, on files, and exported."""
