# TODKAT on EmoryNLP. The dataset is downloaded unless data.path names a copy.
extends: meld-todkat
data:
  dataset: emorynlp
