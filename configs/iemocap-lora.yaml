# Plain LoRA on IEMOCAP: the paper's "without P, R, C".
extends: iemocap-paper
knowledge:
  enabled: false
retrieval:
  k: 0
curriculum:
  enabled: false
