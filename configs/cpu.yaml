# A base for any dataset on a machine with no GPU: a small model, history and the curriculum.
knowledge:
  enabled: false
retrieval:
  k: 0
prompt:
  chat: false  # the chat frame would be a third of a short turn's tokens
  window: 24
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
train:
  epochs: 3
  utterances_per_step: 24
  max_grad_norm: 1.0
  lora_dropout: 0
  neftune_alpha: 0
