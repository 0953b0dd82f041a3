# MELD on one 24 GB card. The dataset is downloaded unless data.path names a copy.
extends: gpu
data:
  dataset: meld
