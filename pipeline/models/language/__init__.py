"""A language model, tuned with LoRA on five-part prompts."""
