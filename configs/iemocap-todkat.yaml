# TODKAT on IEMOCAP. Set data.path to your copy: the raw release or PRC-Emo's JSON.
extends: todkat
data:
  dataset: iemocap
