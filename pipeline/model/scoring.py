"""Predict by scoring every label after the prompt and renormalising."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..errors import UserError
from ..progress import progress_bar
from .likelihood import Completion, log_likelihoods, passes, takes_trees
from .tree import Tokens

# Each label makes a copy of the prompt, so prompts are expanded a group at a time.
GROUP = 1024


@torch.no_grad()
def label_probabilities(
    model: Any,
    prompts: Sequence[Tokens],
    answers: Sequence[Sequence[int]],
    tokens_per_pass: int,
    description: str,
) -> NDArray[np.float64]:
    """A row for each prompt and a column for each answer."""
    model.eval()
    groups = (
        [Completion.of(prompt, answer) for prompt in prompts[i : i + GROUP] for answer in answers]
        for i in range(0, len(prompts), GROUP)
    )
    batches = (passes(group, tokens_per_pass, takes_trees(model)) for group in groups)
    scores, done = [], 0
    with progress_bar(description, len(prompts), "utterances") as bar:
        for batch in chain.from_iterable(batches):
            scores.append(log_likelihoods(model, batch).cpu())
            bar.update((done + batch.count) // len(answers) - done // len(answers))
            done += batch.count
    probabilities = torch.cat(scores).view(len(prompts), len(answers)).double().softmax(-1)
    if not probabilities.isfinite().all():
        raise UserError(
            "The model's scores are not finite: its weights have diverged. "
            "Train again with a lower train.learning_rate."
        )
    return probabilities.numpy()
