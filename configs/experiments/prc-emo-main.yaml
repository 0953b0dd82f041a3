title: PRC-Emo's main result
recipes: {IEMOCAP: iemocap-paper, MELD: meld-paper}
published_in: Li et al., AAAI 2026, mean of five seeds with Qwen2.5-7B-Instruct and Qwen3-8B
variants:
  PRC-Emo:
    published: {IEMOCAP: 71.95, MELD: 70.44}
  as in the released code:
    settings: {prompt.later_turns: 5, train.loss: all}
  profiles only, in the style of BiosERC:
    settings:
      {knowledge.explicit: false, knowledge.implicit: false, retrieval.k: 0, curriculum.enabled: false}
  BiosERC:
    published: {IEMOCAP: 71.19, MELD: 69.83}
    published_only: true
  InstructERC:
    recipes: {IEMOCAP: iemocap-instructerc, MELD: meld-instructerc}
    published: {IEMOCAP: 71.39, MELD: 69.15}
