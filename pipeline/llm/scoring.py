"""Predict by scoring every label after the prompt and renormalising."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.distributed import SINGLE_PROCESS, ProcessGroup
from ..core.hardware import side_by_side
from ..core.progress import progress_bar
from .attention.patterns import takes_trees
from .likelihood import Completion, collate, log_likelihoods, passes
from .log_probs import GROUP, Advance, LogProbs, finite
from .prefix_cache import PrefixCache
from .tree import Tokens


class Scorer(ABC):
    """Gives log P(answer | prompt), with a row for each prompt and a column for each answer."""

    def __init__(self, answers: Sequence[Sequence[int]]) -> None:
        self.answers = answers

    @abstractmethod
    def _score(self, prompts: Sequence[Tokens], advance: Advance) -> LogProbs:
        """One group of prompts."""

    def scores(self, prompts: Sequence[Tokens], advance: Advance = lambda _: None) -> LogProbs:
        groups = range(0, len(prompts), GROUP)
        return finite(
            np.concatenate([self._score(prompts[i : i + GROUP], advance) for i in groups])
        )

    def split_scores(self, prompts: Sequence[Tokens], split: str) -> LogProbs:
        with progress_bar(split, len(prompts), "utterances") as bar:
            return self.scores(prompts, bar.update)

    def next_scores(self, prompt: Tokens, cache: PrefixCache) -> LogProbs:
        """The scores of one prompt, which begins much like the last one given with `cache`."""
        return self.scores([prompt])

    def close(self) -> None:  # noqa: B027
        """End any process that the scorer has started."""


class LocalScorer(Scorer):
    """The ranks take the passes in turn, so each utterance is scored once."""

    def __init__(
        self,
        model: Any,
        answers: Sequence[Sequence[int]],
        tokens_per_pass: int,
        process_group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        super().__init__(answers)
        self.model, self.tokens_per_pass, self.process_group = model, tokens_per_pass, process_group

    def _score(self, prompts: Sequence[Tokens], advance: Advance) -> LogProbs:
        completions = [Completion.of(p, answer) for p in prompts for answer in self.answers]
        batches = list(passes(completions, self.tokens_per_pass, takes_trees(self.model)))
        mine = batches[self.process_group.rank :: self.process_group.world_size]
        scores, done, width = torch.zeros(len(completions)), 0, len(self.answers)
        score = torch.no_grad()(partial(log_likelihoods, self.model))
        with self._scoring(), side_by_side(self.model.device, len(mine)) as mapped:
            results = mapped(score, mine)
            for number, batch in enumerate(batches):
                if number % self.process_group.world_size == self.process_group.rank:
                    scores[done : done + batch.count] = next(results)
                advance((done + batch.count) // width - done // width)
                done += batch.count
        return self.process_group.all_reduce(scores).view(-1, width).double().numpy()

    def next_scores(self, prompt: Tokens, cache: PrefixCache) -> LogProbs:
        if not takes_trees(self.model):
            return super().next_scores(prompt, cache)
        completions = [Completion.of(prompt, answer) for answer in self.answers]
        batch = collate(completions, share=True, known=cache.start(prompt))
        with self._scoring():
            scores = log_likelihoods(self.model, batch, cache.around)
        cache.finish(prompt)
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
