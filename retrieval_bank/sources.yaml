# Names that stand for several sources in retrieval.sources.
#
# "train" is the recipe's own training split. It takes the place of the benchmark of the same
# name, so that no utterance is in the bank twice. Other benchmarks, and a `file`, are looked for
# in the folder retrieval.path.
paper:
  - train
  - {file: sentence_label_data_with_emotion.json}  # 14,009 sentences from the PRC-Emo release
  - {dataset: iemocap}
  - {dataset: meld}
  - {dataset: emorynlp, file: emorynlp_train_final.csv}  # the subset in the MELD repository
