title: PRC-Emo's difficulty against same-speaker shifts
recipes: {IEMOCAP: iemocap-paper, MELD: meld-paper}
published_in: Li et al., AAAI 2026, mean of five seeds with Qwen2.5-7B-Instruct and Qwen3-8B
variants:
  PRC-Emo:
    published: {IEMOCAP: 71.95, MELD: 70.44}
  same-speaker shifts, weighted:
    settings: {curriculum.difficulty: same-speaker-weighted}
    published: {IEMOCAP: 71.48, MELD: 70.14}
  same-speaker shifts:
    settings: {curriculum.difficulty: same-speaker}
    published: {IEMOCAP: 70.43, MELD: 69.87}
