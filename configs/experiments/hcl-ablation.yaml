title: HCL's schedules on TODKAT
recipes: {IEMOCAP: iemocap-todkat, EmoryNLP: emorynlp-todkat}
published_in: Yang et al., AAAI 2022, Table 3. Its TODKAT has other features and sizes, so compare the gains. TODKAT's authors later corrected 43.12 to 38.69
settings: {curriculum.equal_steps: true}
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
