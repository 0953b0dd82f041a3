# MELD on one 24 GB GPU. The dataset is downloaded unless data.path names a copy.
extends: gpu
data:
  dataset: meld
