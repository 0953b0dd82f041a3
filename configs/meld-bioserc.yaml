# In the style of BiosERC on MELD: plain LoRA with speaker profiles.
extends: meld-lora
knowledge:
  enabled: true
  explicit: false
  implicit: false
