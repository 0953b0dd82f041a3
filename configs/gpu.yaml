# A base for any dataset on one 24 GB GPU: all five prompt parts, with PRC-Emo's models.
# The training settings are the defaults, which are the paper's without LoRA dropout.
knowledge:
  model: Qwen/Qwen3-14B-AWQ  # in bfloat16 this model would need 30 GB
retrieval:
  sources: [train, starter]
model:
  name: Qwen/Qwen3-8B
  quantization: nf4
