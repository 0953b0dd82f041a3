# COSMIC on IEMOCAP. Set data.path to your copy: the raw release or PRC-Emo's JSON.
extends: cosmic
data:
  dataset: iemocap
