"""Make a bank as PRC-Emo did: an LLM writes labelled dialogues, and two judges check them."""
