# The best recipe found on MELD's dev set for a machine with no GPU.
extends: meld-cpu
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
