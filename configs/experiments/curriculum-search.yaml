title: Buckets, k and b, chosen on dev
recipes: {IEMOCAP: iemocap-paper, MELD: meld-paper}
seeds: [42]
search:
  curriculum.buckets: [2, 3, 4]
  curriculum.k: [0.5, 1]
  curriculum.b: [0.2, 0.4]
