title: Classic models with and without HCL
recipes: {IEMOCAP: iemocap-classic, MELD: meld-classic}
published_in: Yang et al., AAAI 2022, Table 2. Its models have other features and sizes, so compare the gains
settings: {curriculum.equal_steps: true}
variants:
  DialogueRNN:
    baseline: true
    settings: {classic.network: dialogue-rnn, curriculum.enabled: false}
    published: {IEMOCAP: 62.75, MELD: 57.03}
  DialogueRNN + HCL:
    settings: {classic.network: dialogue-rnn}
    published: {IEMOCAP: 64.62, MELD: 58.30}
  DialogueGCN:
    baseline: true
    settings: {classic.network: dialogue-gcn, curriculum.enabled: false}
    published: {IEMOCAP: 64.18, MELD: 58.10}
  DialogueGCN + HCL:
    settings: {classic.network: dialogue-gcn}
    published: {IEMOCAP: 65.41, MELD: 59.31}
  DAG-ERC:
    baseline: true
    settings: {classic.network: dag-erc, curriculum.enabled: false}
    published: {IEMOCAP: 68.03, MELD: 63.65}
  DAG-ERC + HCL:
    settings: {classic.network: dag-erc}
    published: {IEMOCAP: 68.73, MELD: 63.89}
  COSMIC:
    baseline: true
    recipes: {IEMOCAP: iemocap-cosmic, MELD: meld-cosmic}
    settings: {curriculum.enabled: false}
    published: {IEMOCAP: 65.28, MELD: 65.21}
  COSMIC + HCL:
    recipes: {IEMOCAP: iemocap-cosmic, MELD: meld-cosmic}
    published: {IEMOCAP: 66.23, MELD: 65.85}
  TODKAT:
    baseline: true
    recipes: {IEMOCAP: iemocap-todkat, MELD: meld-todkat}
    settings: {curriculum.enabled: false}
    published: {IEMOCAP: 61.33, MELD: 65.47}
  TODKAT + HCL:
    recipes: {IEMOCAP: iemocap-todkat, MELD: meld-todkat}
    published: {IEMOCAP: 63.03, MELD: 66.18}
