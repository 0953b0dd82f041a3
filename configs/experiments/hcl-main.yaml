title: Classic models with and without HCL
recipes: {IEMOCAP: iemocap-classic, MELD: meld-classic}
published_in: Yang et al., AAAI 2022, Table 2. Its models have other features and sizes, so compare the gains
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
