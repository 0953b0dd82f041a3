# Every stage and all five prompt parts, with small models, on dialogues that come with prc-emo.
# The dialogues are model-written and model-labelled, so the score says only that the pipeline works.
extends: cpu
data:
  path: demo.csv
knowledge:
  enabled: true
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  sentences: 1  # a model this small does not stop by itself
  max_tokens: 160
  max_failure_rate: 0.05
retrieval:
  k: 3
  sources: [train, starter]
prompt:
  chat: true
train:
  epochs: 2
  utterances_per_step: 6
