"""Lay the whole curriculum out as one list of optimizer steps.

Trainer fixes an epoch's length at the start and would cut the longer, later epochs short. So it
is given all of them end to end, which also makes one rate schedule and resuming exact.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, islice, pairwise, repeat
from math import ceil


@dataclass(frozen=True)
class Step:
    epoch: int  # from 1
    examples: list[int]  # positions among the labelled training turns


def plan_steps(
    epochs: Sequence[Sequence[int]],
    sizes: Sequence[int],
    per_step: int,
    seed: int,
    mixed: int = 1,
    equal: bool = False,
) -> list[Step]:
    """`epochs` lists each epoch's dialogues, and `sizes` each dialogue's labelled turns.

    Consecutive turns stay together, since that is what lets them share a prefix. A step has
    about `mixed` such passages, or more if dialogues are short. With `equal`, each epoch goes over
    its dialogues again until it has as many steps as it would have with all dialogues.
    """
    starts = [0, *accumulate(sizes)]
    generator, longest = random.Random(seed), ceil(per_step / mixed)

    def one_pass(epoch: int, dialogues: Sequence[int]) -> list[Step]:
        passages = [p for d in dialogues for p in _passages(starts[d], sizes[d], longest)]
        generator.shuffle(passages)
        steps = [Step(epoch, [])]
        for passage in passages:
            # Start a new step if that leaves this one nearer to the wanted size.
            if len(steps[-1].examples) + len(passage) / 2 > per_step:
                steps.append(Step(epoch, []))
            steps[-1].examples.extend(passage)
        return steps

    planned: list[Step] = []
    for epoch, dialogues in enumerate(epochs, 1):
        if equal:
            # An epoch that has every dialogue is this very pass, as it is with no curriculum.
            whole, state = one_pass(epoch, range(len(sizes))), generator.getstate()
            if len(dialogues) < len(sizes):
                repeated = chain.from_iterable(map(one_pass, repeat(epoch), repeat(dialogues)))
                whole = list(islice(repeated, len(whole)))
                generator.setstate(state)
            planned += whole
        else:
            planned += one_pass(epoch, dialogues)
    return planned


def _passages(start: int, size: int, longest: int) -> Iterator[range]:
    count = ceil(size / longest)
    cuts = [start + size * part // count for part in range(count + 1)]
    return (range(first, stop) for first, stop in pairwise(cuts))
