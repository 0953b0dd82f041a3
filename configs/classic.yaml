# A base for any dataset: DAG-ERC with HCL, over RoBERTa fine-tuned on the training utterances.
knowledge:
  enabled: false
retrieval:
  k: 0
model:
  name: FacebookAI/roberta-base
classic:
  network: dag-erc
  encoder:
    epochs: 2
curriculum:
  difficulty: hcl
  schedule: nested
  buckets: 5
  decay_steps: 4
train:
  epochs: 16
  utterances_per_step: 256
  learning_rate: 1e-3
  max_grad_norm: 5
