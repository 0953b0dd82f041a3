title: PRC-Emo with the two base models exchanged
recipes: {IEMOCAP: iemocap-paper, MELD: meld-paper}
published_in: Li et al., AAAI 2026, mean of five seeds with Qwen2.5-7B-Instruct and Qwen3-8B
variants:
  PRC-Emo:
    published: {IEMOCAP: 71.95, MELD: 70.44}
  the other base model:
    by_column:
      IEMOCAP: {model.name: Qwen/Qwen3-8B}
      MELD: {model.name: Qwen/Qwen2.5-7B-Instruct}
    published: {IEMOCAP: 70.86, MELD: 69.73}
