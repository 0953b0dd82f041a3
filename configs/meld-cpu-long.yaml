# The best recipe found on MELD's dev set for a machine with no GPU.
# The larger model was the one change that clearly helped: less history, later turns, averaged
# adapters and a correction for the labels' priors did not.
extends: meld-cpu
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
