# A base for any dataset: RoBERTa reads a window of the dialogue, and labels each turn in it.
knowledge:
  enabled: false
retrieval:
  k: 0
model:
  name: FacebookAI/roberta-base
encoder:
  enabled: true
curriculum:
  enabled: false
train:
  epochs: 4
  utterances_per_step: 36
  learning_rate: 4e-5
  warmup: 0.06
  max_grad_norm: 1
  checkpoint_seconds: 300  # each holds three times the encoder's weights
