# All of MELD with no GPU. The dataset is downloaded unless data.path names a copy.
extends: cpu
data:
  dataset: meld
