"""Lay the whole curriculum out as one list of optimizer steps.

Trainer fixes an epoch's length at the start and would cut the longer, later epochs short. So it
is given all of them end to end, which also makes one rate schedule and resuming exact.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import ceil


@dataclass(frozen=True)
class Step:
    epoch: int  # from 1
    examples: list[int]  # positions among the labelled training turns


def plan_steps(
    epochs: Sequence[Sequence[int]], sizes: Sequence[int], per_step: int, seed: int, mixed: int = 1
) -> list[Step]:
    """`epochs` lists each epoch's dialogues, and `sizes` each dialogue's labelled turns.

    Consecutive turns stay together, since that is what lets them share a prefix. A step has
    about `mixed` such passages, or more if dialogues are short.
    """
    starts = [0, *accumulate(sizes)]
    generator, longest = random.Random(seed), ceil(per_step / mixed)
    steps: list[Step] = []
    for epoch, dialogues in enumerate(epochs, 1):
        passages = [p for d in dialogues for p in _passages(starts[d], sizes[d], longest)]
        generator.shuffle(passages)
        steps.append(Step(epoch, []))
        for passage in passages:
            # Start a new step if that leaves this one nearer to the wanted size.
            if len(steps[-1].examples) + len(passage) / 2 > per_step:
                steps.append(Step(epoch, []))
            steps[-1].examples.extend(passage)
    return steps


def _passages(start: int, size: int, longest: int) -> Iterator[range]:
    count = ceil(size / longest)
    cuts = [start + size * part // count for part in range(count + 1)]
    return (range(first, stop) for first, stop in pairwise(cuts))
