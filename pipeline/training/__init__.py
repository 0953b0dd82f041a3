"""LoRA fine-tuning on prefix trees."""
