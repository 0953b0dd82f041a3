title: PRC-Emo without its knowledge prompt (P), retrieval (R) and curriculum (C)
recipes: {IEMOCAP: iemocap-paper, MELD: meld-paper}
published_in: Li et al., AAAI 2026, mean of five seeds with Qwen2.5-7B-Instruct and Qwen3-8B
variants:
  PRC-Emo:
    published: {IEMOCAP: 71.95, MELD: 70.44}
  without C:
    settings: {curriculum.enabled: false}
    published: {IEMOCAP: 71.52, MELD: 70.07}
  without R, C:
    settings: {retrieval.k: 0, curriculum.enabled: false}
    published: {IEMOCAP: 70.74, MELD: 69.62}
  without P, R, C:
    settings: {knowledge.enabled: false, retrieval.k: 0, curriculum.enabled: false}
    published: {IEMOCAP: 68.54, MELD: 68.72}
