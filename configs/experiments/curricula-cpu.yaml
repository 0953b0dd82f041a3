title: No curriculum against PRC-Emo's and HCL's, on a CPU
recipes: {MELD: meld-cpu}
seeds: [42, 43, 44]
variants:
  no curriculum:
    settings: {curriculum.enabled: false}
  PRC-Emo:
  HCL:
    settings: {curriculum.difficulty: hcl, curriculum.schedule: nested}
