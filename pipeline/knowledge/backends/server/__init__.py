"""Any OpenAI-compatible server: vLLM, llama.cpp, Ollama or a hosted API."""
