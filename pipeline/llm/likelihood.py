"""The log-likelihood of answers after prompts: the one path that training and prediction share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .attention.patterns import Pattern, pattern_for
from .lean.swap import has_lean_decoder
from .tree import Nodes, Tokens, build_tree, shared_length

# Matrix kernels are built and cached by shape, so few distinct shapes run faster.
LENGTH_MULTIPLE = 32
NEAR = 8  # tokens that two dialogues may share by chance


@dataclass(frozen=True)
class Completion:
    """A prompt followed by an answer, which is the last `scored` tokens."""

    tokens: Tokens
    scored: int

    @classmethod
    def of(cls, prompt: Tokens, answer: Sequence[int]) -> "Completion":
        return cls(np.concatenate([prompt, np.array(answer, np.int32)]), len(answer))

    @property
    def inputs(self) -> Tokens:
        """The last token is only predicted, so answers of one token cost no node at all."""
        return self.tokens[:-1]


@dataclass(frozen=True)
class Pass:
    """One forward pass. Each scored token has a row, a column, a target and an owner."""

    input_ids: Tensor
    position_ids: Tensor
    ends: Tensor | None  # the tree's shape; None for unshared rows
    rows: Tensor
    columns: Tensor
    targets: Tensor
    owners: Tensor
    count: int
    known: int = 0  # leading nodes whose keys and values are at hand


def passes(completions: Sequence[Completion], budget: int, share: bool) -> Iterator[Pass]:
    """Cut completions, in order, into passes of at most `budget` tokens (or one completion)."""
    inputs = [completion.inputs for completion in completions]
    shared = [0, *starmap(shared_length, pairwise(inputs))]
    start = 0
    while start < len(inputs):
        stop = _cut(inputs, shared, start, budget, share)
        yield collate(completions[start:stop], share)
        start = stop


def _cut(
    inputs: Sequence[Tokens], shared: Sequence[int], start: int, budget: int, share: bool
) -> int:
    """The next pass computes again what the two sides share, so cut where that is least."""
    tokens = width = len(inputs[start])
    rows, best = 1, None
    for index in range(start + 1, len(inputs)):
        length = len(inputs[index])
        if shared[index] == length == len(inputs[index - 1]):
            continue  # another answer to the same prompt
        if (
            share
            and 3 * tokens >= budget
            and (best is None or shared[index] <= shared[best] + NEAR)
        ):
            best = index
        tokens, rows, width = tokens + length - shared[index], rows + 1, max(width, length)
        if (tokens if share else rows * width) > budget:
            return best or index
    return len(inputs)


def collate(completions: Sequence[Completion], share: bool, known: int = 0) -> Pass:
    inputs = [completion.inputs for completion in completions]
    paths: list[Nodes]
    if share:
        tree = build_tree(inputs)
        size = len(tree.tokens)
        padding = (0, (known - size) % LENGTH_MULTIPLE)
        input_ids = np.pad(tree.tokens, padding)[None]
        positions = np.pad(tree.positions, padding)[None]
        ends = torch.tensor(np.append(tree.ends, size + 1 + np.arange(padding[1])))
        rows, paths = [0] * len(inputs), tree.paths
    else:
        # Padding goes on the right, where no causal layer can see it.
        distinct = {tokens.tobytes(): tokens for tokens in inputs}
        width = max(map(len, inputs))
        input_ids = np.stack([np.pad(row, (0, width - len(row))) for row in distinct.values()])
        positions = np.tile(np.arange(width), (len(distinct), 1))
        row_of = {key: row for row, key in enumerate(distinct)}
        ends, rows = None, [row_of[tokens.tobytes()] for tokens in inputs]
        paths = [np.arange(len(tokens)) for tokens in inputs]
    scored = [completion.scored for completion in completions]
    columns = [path[-count:] for path, count in zip(paths, scored, strict=True)]
    targets = [completion.tokens[-completion.scored :] for completion in completions]
    return Pass(
        input_ids=torch.tensor(input_ids).long(),
        position_ids=torch.tensor(positions),
        ends=ends,
        rows=torch.tensor(np.repeat(rows, scored)),
        columns=torch.tensor(np.concatenate(columns)),
        targets=torch.tensor(np.concatenate(targets)).long(),
        owners=torch.tensor(np.repeat(np.arange(len(completions)), scored)),
        count=len(completions),
        known=known,
    )


def log_likelihoods(
    model: Any, batch: Pass, around: Callable[[Pattern], Pattern] = lambda pattern: pattern
) -> Tensor:
    """log P(answer | prompt) over the full vocabulary, for each completion of the pass."""
    inner = getattr(model, "module", model)  # through DDP
    device, tree = inner.get_input_embeddings().weight.device, dict[str, Any]()
    kept, columns = (batch.columns - batch.known).unique(return_inverse=True)
    if batch.ends is not None:
        tree["pattern"] = around(pattern_for(inner, batch.ends, batch.position_ids[0], batch.known))
        if has_lean_decoder(inner):
            tree["scored"] = pad(kept, (0, -len(kept) % LENGTH_MULTIPLE)).to(device)
            kept = torch.arange(len(kept))
    # A copy to a GPU waits for the work before it, so all of them come first.
    rows, columns, targets, owners = (
        x.to(device) for x in (batch.rows, columns, batch.targets, batch.owners)
    )
    logits = model(
        input_ids=batch.input_ids[:, batch.known :].to(device),
        position_ids=batch.position_ids[:, batch.known :].to(device),
        logits_to_keep=kept.to(device),
        use_cache=False,
        **tree,
    ).logits
    scores = logits.float().log_softmax(-1)[rows, columns, targets]
    total: Tensor = scores.new_zeros(batch.count).index_add(0, owners, scores)
    return total
