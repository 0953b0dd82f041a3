"""The three plain statements that open a report: how good, what is confused, and any leak."""

from dataclasses import dataclass

from ..metrics.results import UNCHECKED, Results, SplitResults
from ..metrics.scores import METRIC_NAMES
from .run_facts import RunFacts

SHOWN = 5
SLIGHT = 0.005  # of the turns, which can move accuracy by half a point at most


@dataclass(frozen=True)
class Confusion:
    gold: str
    predicted: str
    turns: int
    share: float  # of the gold label's turns


def confusions(split: SplitResults) -> list[Confusion]:
    """The commonest mistakes."""
    found = [
        Confusion(gold, predicted, count, count / sum(row.values()))
        for gold, row in split.confusion.items()
        for predicted, count in row.items()
        if count and predicted != gold
    ]
    return sorted(found, key=lambda confusion: -confusion.turns)[:SHOWN]


def verdicts(results: Results, run: RunFacts | None) -> list[str]:
    return [_quality(results), _confused(results.test), _leaks(results, run) + _live(results)]


def _quality(results: Results) -> str:
    test, metric = results.test, results.metric
    interval, guess = test.intervals[metric], test.majority[metric]
    verdict = "cannot be told from"
    if not interval.low <= guess <= interval.high:
        verdict = "is clearly better than" if interval.low > guess else "is worse than"
    return (
        f"The model {verdict} always guessing “{test.majority.label}”: it is right on "
        f"{test.accuracy:.0%} of turns against {test.majority.accuracy:.0%}, and scores "
        f"{100 * test[metric]:.1f} against {100 * guess:.1f} in {METRIC_NAMES[metric]}."
    )


def _confused(test: SplitResults) -> str:
    parts = [
        f"“{c.gold}” for “{c.predicted}” ({c.share:.0%} of the “{c.gold}” turns)"
        for c in confusions(test)[:2]
    ]
    return f"It most often takes {', and '.join(parts)}." if parts else "It confused no labels."


def _leaks(results: Results, run: RunFacts | None) -> str:
    test, faults = results.test, []
    if test.overlap.dialogues:
        turns = f"{test.overlap.utterances:,} of the {test.utterances:,} test turns"
        faults += [f"{turns} are in dialogues that training has too"]
    if run and run.bank and (count := run.bank["prompts_against_leak_rules"]["test"]):
        faults += [f"{count:,} test prompts were shown their own dialogue or text, with a label"]
    if faults:
        slight = not faults[1:] and 0 < test.overlap.utterances < SLIGHT * test.utterances
        verdict = "but too little to matter" if slight else "so the score is too high"
        return f"Something leaked, {verdict}: {', and '.join(faults)}."
    if results.left_out and not results.left_out.checked:
        return f"A leak cannot be ruled out. {UNCHECKED}"
    return "No leak was found: no dialogue that is scored here is one whose labels it learnt from."


def _live(results: Results) -> str:
    return (
        " But the model read turns that came after the one it labelled. In live use those do not "
        "exist yet, so expect a lower score there."
    ) * any(results.saw_later_turns.values())
