# A base for any dataset: TODKAT with HCL, on the same features and commonsense as COSMIC.
extends: cosmic
classic:
  network: todkat
