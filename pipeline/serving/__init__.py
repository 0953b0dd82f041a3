"""Use a trained model: in Python, on files, over HTTP, and exported."""
