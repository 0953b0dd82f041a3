# The best recipe found on IEMOCAP's dev set for a machine with no GPU: DAG-ERC with HCL.
# On dev it beat the other two networks and, by about ten points, the 135M language model.
extends: iemocap-classic
model:
  name: FacebookAI/roberta-large  # about two points better on dev than roberta-base
classic:
  dropout: 0.6  # about a point better on dev than 0.3; a wider network was no better
  encoder:
    learning_rate: 2e-5
