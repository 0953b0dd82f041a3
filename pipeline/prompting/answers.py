"""The tokens of each label."""

from dataclasses import dataclass
from itertools import permutations

from ..data.dialogue import LabelSet
from ..llm.chat import ChatEncoder


@dataclass(frozen=True)
class Answers:
    """For each label, the tokens that are scored in prediction and supervised in training."""

    scored: list[list[int]]
    trained: list[list[int]]

    @classmethod
    def of(cls, labels: LabelSet, encoder: ChatEncoder) -> "Answers":
        # After a space the usual labels are single tokens, and "sad" does not begin "sadness".
        bare = [encoder.encode(f" {label}") for label in labels]
        ended = [tokens + encoder.ending for tokens in bare]
        # If one label begins another, only the end token tells them apart.
        if any(longer[: len(short)] == short for short, longer in permutations(bare, 2)):
            return cls(ended, ended)
        # A chat model also learns to stop, so that `generate` gives the label and no more.
        return cls(bare, ended if encoder.closing else bare)

    @property
    def longest(self) -> int:
        return max(map(len, self.trained))
