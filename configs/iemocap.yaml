# IEMOCAP on one 24 GB GPU. Set data.path to your copy: the raw release or PRC-Emo's JSON.
extends: gpu
data:
  dataset: iemocap
model:
  name: Qwen/Qwen2.5-7B-Instruct
