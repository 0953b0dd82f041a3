# A base for any dataset on one 24 GB GPU: all five prompt parts, with PRC-Emo's models.
# The other training settings are the defaults, which are the paper's.
knowledge:
  model: Qwen/Qwen3-14B-AWQ  # in bfloat16 this model would need 30 GB
retrieval:
  sources: [train, starter]
model:
  name: Qwen/Qwen3-8B
  quantization: nf4
train:
  lora_dropout: 0  # so that layers with one input share their work
