"""Predict by scoring every label after the prompt and renormalising."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import UserError
from ..hardware import side_by_side
from ..progress import progress_bar
from ..team import ALONE, Team
from .likelihood import Completion, collate, log_likelihoods, passes, takes_trees
from .recall import Recall
from .tree import Tokens

# Each label makes a copy of the prompt, so prompts are expanded a group at a time.
GROUP = 1024

Scores = NDArray[np.float64]
Advance = Callable[[float], object]  # told how many more prompts are done


class Scorer(ABC):
    """Gives log P(answer | prompt), with a row for each prompt and a column for each answer."""

    def __init__(self, answers: Sequence[Sequence[int]]) -> None:
        self.answers = answers

    @abstractmethod
    def _score(self, prompts: Sequence[Tokens], advance: Advance) -> Scores:
        """One group of prompts."""

    def scores(self, prompts: Sequence[Tokens], advance: Advance = lambda _: None) -> Scores:
        groups = range(0, len(prompts), GROUP)
        return finite(
            np.concatenate([self._score(prompts[i : i + GROUP], advance) for i in groups])
        )

    def split_scores(self, prompts: Sequence[Tokens], split: str) -> Scores:
        with progress_bar(split, len(prompts), "utterances") as bar:
            return self.scores(prompts, bar.update)

    def next_scores(self, prompt: Tokens, recall: Recall) -> Scores:
        """The same for one prompt, which begins much as the last one given with `recall`."""
        return self.scores([prompt])

    def close(self) -> None:  # noqa: B027
        """End any process that the scorer has started."""


class LocalScorer(Scorer):
    """A team takes the passes in turn, so each utterance is scored once."""

    def __init__(
        self, model: Any, answers: Sequence[Sequence[int]], tokens_per_pass: int, team: Team = ALONE
    ) -> None:
        super().__init__(answers)
        self.model, self.tokens_per_pass, self.team = model, tokens_per_pass, team

    def _score(self, prompts: Sequence[Tokens], advance: Advance) -> Scores:
        completions = [Completion.of(p, answer) for p in prompts for answer in self.answers]
        batches = list(passes(completions, self.tokens_per_pass, takes_trees(self.model)))
        mine = batches[self.team.rank :: self.team.size]
        scores, done, width = torch.zeros(len(completions)), 0, len(self.answers)
        score = torch.no_grad()(partial(log_likelihoods, self.model))
        with self._scoring(), side_by_side(self.model.device, len(mine)) as mapped:
            results = mapped(score, mine)
            for number, batch in enumerate(batches):
                if number % self.team.size == self.team.rank:
                    scores[done : done + batch.count] = next(results)
                advance((done + batch.count) // width - done // width)
                done += batch.count
        return self.team.total(scores).view(-1, width).double().numpy()

    def next_scores(self, prompt: Tokens, recall: Recall) -> Scores:
        if not takes_trees(self.model):
            return super().next_scores(prompt, recall)
        completions = [Completion.of(prompt, answer) for answer in self.answers]
        batch = collate(completions, share=True, known=recall.start(prompt))
        with self._scoring():
            scores = log_likelihoods(self.model, batch, recall.around)
        recall.finish(prompt)
        return finite(scores[None].double().cpu().numpy())

    @contextmanager
    def _scoring(self) -> Iterator[None]:
        """16-bit logits come in steps of 1/8, which ties labels. Theirs are worked out in full."""
        if self.model.training:
            self.model.eval()
        tokens = torch.tensor(sorted({token for answer in self.answers for token in answer}))

        def refine(head: Any, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
            rows = tokens.to(logits.device)
            bias = None if head.bias is None else head.bias[rows].double()
            exact = torch.nn.functional.linear(inputs[0].double(), head.weight[rows].double(), bias)
            return logits.float().index_copy_(-1, rows, exact.float())

        with torch.no_grad(), self.model.get_output_embeddings().register_forward_hook(refine):
            yield


def probabilities(scores: Scores, temperature: float = 1) -> Scores:
    weights = np.exp((scores - scores.max(1, keepdims=True)) / temperature)
    shares: Scores = weights / weights.sum(1, keepdims=True)
    return shares


def finite(scores: Scores) -> Scores:
    if not np.isfinite(scores).all():
        raise UserError(
            "The model's scores are not finite: its weights have diverged. "
            "Train again with a lower train.learning_rate."
        )
    return scores
