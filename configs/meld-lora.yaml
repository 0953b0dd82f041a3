# Plain LoRA on MELD: the paper's "without P, R, C".
extends: meld-paper
knowledge:
  enabled: false
retrieval:
  k: 0
curriculum:
  enabled: false
