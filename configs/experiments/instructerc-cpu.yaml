title: InstructERC against plain LoRA, with a small model on a CPU
recipes: {MELD: meld-cpu}
seeds: [42, 43, 44]
published_in: Li et al., AAAI 2026. They are for models of 7 to 8 billion parameters and all of MELD
settings: {curriculum.enabled: false}
variants:
  plain LoRA:
    published: {MELD: 68.72}
  InstructERC:
    settings:
      retrieval.k: 1
      prompt.numbered_speakers: true
      train.speaker_epochs: 1
      train.impact_weight: 0.1
    published: {MELD: 69.15}
