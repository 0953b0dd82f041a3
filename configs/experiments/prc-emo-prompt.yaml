title: PRC-Emo without speaker profiles (S), interpretations (I) and retrieval (R)
recipes: {IEMOCAP: iemocap-paper, MELD: meld-paper}
published_in: Li et al., AAAI 2026, mean of five seeds with Qwen2.5-7B-Instruct and Qwen3-8B
variants:
  PRC-Emo:
    published: {IEMOCAP: 71.95, MELD: 70.44}
  without R:
    settings: {retrieval.k: 0}
    published: {IEMOCAP: 71.49, MELD: 70.23}
  without I, R:
    settings: {knowledge.explicit: false, knowledge.implicit: false, retrieval.k: 0}
    published: {IEMOCAP: 70.27, MELD: 69.66}
  without S, I, R:
    settings: {knowledge.enabled: false, retrieval.k: 0}
    published: {IEMOCAP: 69.90, MELD: 69.34}
