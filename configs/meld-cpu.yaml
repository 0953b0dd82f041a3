# All of MELD with no GPU. The dataset is downloaded unless data.path names a copy.
extends: cpu
data:
  dataset: meld
train:
  epochs: 2
  balance: 0.35  # chosen on dev
