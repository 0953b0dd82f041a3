# In the style of BiosERC on IEMOCAP: plain LoRA with speaker profiles.
extends: iemocap-lora
knowledge:
  enabled: true
  explicit: false
  implicit: false
