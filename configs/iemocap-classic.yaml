# DAG-ERC on IEMOCAP. Set data.path to your copy: the raw release or PRC-Emo's JSON.
extends: classic
data:
  dataset: iemocap
classic:
  speakers: 2
