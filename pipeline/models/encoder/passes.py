"""Put windows of similar length together, for PyTorch and for ONNX Runtime alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray

from ...llm.log_probs import LogProbs, finite
from .windows import Window

TOKENS_PER_PASS = 2048
MOST_PADDING = 0.15  # of a pass
LENGTH_MULTIPLE = 16  # matrix kernels are built and cached by shape
PADDING = -1  # the turn that a padding token belongs to

Matrix = NDArray[np.int64]  # a row for each window, and a column for each token
# (input_ids, turns) -> each label's logit at each token
Network = Callable[[Matrix, Matrix], NDArray[np.float32]]


@dataclass(frozen=True)
class Pass:
    input_ids: Matrix
    turns: Matrix  # each token's turn
    pooling: NDArray[np.float32]  # a row for each target, which takes the mean over its tokens
    places: list[int]  # of its targets, among those of all the windows

    @classmethod
    def of(cls, windows: Sequence[Window], places: list[int]) -> "Pass":
        width = -(-max(map(len, windows)) // LENGTH_MULTIPLE) * LENGTH_MULTIPLE
        input_ids = np.zeros((len(windows), width), np.int64)
        turns, members = np.full_like(input_ids, PADDING), []
        for row, window in enumerate(windows):
            input_ids[row, : len(window)] = list(chain(*window.turns))
            turns[row, : len(window)] = [n for n, turn in enumerate(window.turns) for _ in turn]
            in_row = np.arange(len(windows))[:, None] == row
            members += [(in_row & (turns == target)).ravel() for target in window.targets]
        pooling = np.array(members, np.float32)
        return cls(input_ids, turns, pooling / pooling.sum(1, keepdims=True), places)


def passes(windows: Sequence[Window]) -> Iterator[Pass]:
    starts = [0, *accumulate(len(window.targets) for window in windows)]
    groups: list[list[int]] = []
    for index in sorted(range(len(windows)), key=lambda index: -len(windows[index])):
        width = len(windows[groups[-1][0]]) if groups else 0
        alike = len(windows[index]) + LENGTH_MULTIPLE >= (1 - MOST_PADDING) * width
        if groups and alike and (len(groups[-1]) + 1) * width <= TOKENS_PER_PASS:
            groups[-1].append(index)
        else:
            groups.append([index])
    for group in groups:
        places = [place for index in group for place in range(*starts[index : index + 2])]
        yield Pass.of([windows[index] for index in group], places)


def scores(network: Network, windows: Sequence[Window]) -> LogProbs:
    """A row for each target of each window."""
    rows, places = [], []
    for batch in passes(windows):
        logits = network(batch.input_ids, batch.turns)
        rows.append(batch.pooling @ logits.reshape(-1, logits.shape[-1]))
        places += batch.places
    found = np.concatenate(rows).astype(np.float64)[np.argsort(places)]
    return finite(found - np.logaddexp.reduce(found, 1, keepdims=True))
