# A small context encoder, to learn from a teacher.run or from a few hundred labelled turns.
extends: encoder
model:
  name: sentence-transformers/all-MiniLM-L6-v2
encoder:
  window: 128
train:
  epochs: 6
  learning_rate: 3e-4  # chosen on dev; at half of it, a few hundred turns teach it much less
