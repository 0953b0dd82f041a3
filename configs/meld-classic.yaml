# DAG-ERC on MELD. The dataset is downloaded unless data.path names a copy.
extends: classic
data:
  dataset: meld
train:
  epochs: 8
  balance: 0.35  # chosen on dev
