# The best recipe found on IEMOCAP's dev set for a machine with no GPU: DAG-ERC with HCL.
extends: iemocap-classic
model:
  name: FacebookAI/roberta-large
classic:
  dropout: 0.6
  encoder:
    learning_rate: 2e-5
