"""Distillation: a teacher run labels the training dialogues, and unlabelled ones too."""
