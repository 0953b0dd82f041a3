# Labels with no training: an instruction-tuned LLM is prompted, and its bias is corrected.
# It needs data.labels, and no labelled turn. For a server, set knowledge.base_url and model.name.
knowledge:
  enabled: false
retrieval:
  k: 0
curriculum:
  enabled: false
zero_shot:
  enabled: true
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
prompt:
  window: 0  # so small an LLM does better on the line alone; give a large one some earlier turns
  stride: 1
