"""Merge token sequences into a prefix tree, so that a shared prefix is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int32]
Nodes = NDArray[np.int64]


@dataclass(frozen=True)
class PrefixTree:
    """Nodes in depth-first order: node j is i or an ancestor of i exactly if j <= i < ends[j]."""

    tokens: Tokens
    positions: Nodes
    ends: Nodes
    paths: list[Nodes]  # for each input sequence, the node of each of its tokens


def shared_length(first: Tokens, second: Tokens) -> int:
    """How many leading tokens two sequences have in common."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


def build_tree(sequences: Sequence[Tokens]) -> PrefixTree:
    """Sorted, each sequence shares most with the one before it and adds only its tail."""
    path = np.empty(0, np.int64)
    previous = np.empty(0, np.int32)
    paths = [path] * len(sequences)
    tokens, positions = [], []
    ends = np.empty(sum(map(len, sequences)), np.int64)
    size = 0
    for index in sorted(range(len(sequences)), key=lambda i: sequences[i].tobytes()):
        sequence = sequences[index]
        shared = shared_length(previous, sequence)
        ends[path[shared:]] = size
        tail = np.arange(shared, len(sequence))
        tokens.append(sequence[shared:])
        positions.append(tail)
        paths[index] = path = np.concatenate([path[:shared], tail - shared + size])
        size += len(tail)
        previous = sequence
    ends[path] = size
    return PrefixTree(np.concatenate(tokens), np.concatenate(positions), ends[:size], paths)
