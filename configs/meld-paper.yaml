# MELD as the PRC-Emo paper describes it. Set retrieval.path to a folder with the bank's sources.
# For the released code's departures, add prompt.later_turns=5 train.loss=all
extends: meld
retrieval:
  sources: [paper]
  as_published: true
prompt:
  order: paper
  window: 5
  stride: 1
train:
  lora_dropout: 0.05
