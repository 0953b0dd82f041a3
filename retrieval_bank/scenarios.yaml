# What `prc-emo make-bank write` asks for, as in the PRC-Emo paper. Copy it and pass --plan.
scenarios: [healthcare, workplace, education, family, social life, entertainment]
labels: [happiness, neutral, fear, sadness, anger]
subtopics: 30  # a scenario
dialogues: 3  # a subtopic, in each round
turns: 10  # a dialogue, at most
