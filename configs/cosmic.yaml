# A base for any dataset: COSMIC with HCL, over RoBERTa and LLM-written commonsense.
extends: classic
knowledge:
  enabled: true
  commonsense: true
  profiles: false
  explicit: false
  implicit: false
  # It runs on any CPU, but its phrases are poor. Name a larger LLM if you can.
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  repetition_penalty: 1.1
  max_tokens: 128
  max_failure_rate: 0.05
classic:
  network: cosmic
