# DailyDialog on one 24 GB GPU. Set data.path to your copy, zipped or unpacked.
extends: gpu
metric: micro_f1_without_neutral  # five in six utterances are neutral
data:
  dataset: dailydialog
