title: HCL's ablation, on a language model's label distribution
recipes: {IEMOCAP: iemocap, EmoryNLP: emorynlp}
published_in: Yang et al., AAAI 2022, Table 3. They are for another model, TODKAT, so compare the gains only
settings: {knowledge.enabled: false, retrieval.k: 0, curriculum.difficulty: hcl}
variants:
  no curriculum:
    settings: {curriculum.enabled: false}
    published: {IEMOCAP: 61.33, EmoryNLP: 43.12}
  CC:
    settings: {curriculum.schedule: cc}
    published: {IEMOCAP: 61.83, EmoryNLP: 44.20}
  UC:
    settings: {curriculum.schedule: uc}
    published: {IEMOCAP: 62.01, EmoryNLP: 45.19}
  CCF:
    settings: {curriculum.schedule: ccf}
    published: {IEMOCAP: 62.07, EmoryNLP: 45.06}
  UCF:
    settings: {curriculum.schedule: ucf}
    published: {IEMOCAP: 62.76, EmoryNLP: 45.47}
  HCL:
    settings: {curriculum.schedule: nested}
    published: {IEMOCAP: 63.03, EmoryNLP: 46.11}
