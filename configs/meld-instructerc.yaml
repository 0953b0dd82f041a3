# InstructERC on MELD, with the base model and training settings of plain LoRA.
extends: meld-lora
retrieval:
  k: 1
  sources: [train]
  as_published: false
prompt:
  window: 12
  numbered_speakers: true
train:
  speaker_epochs: 1
  impact_weight: 0.1
