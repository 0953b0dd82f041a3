# TODKAT on MELD. The dataset is downloaded unless data.path names a copy.
extends: todkat
data:
  dataset: meld
train:
  epochs: 8
  balance: 0.35  # as in meld-classic
