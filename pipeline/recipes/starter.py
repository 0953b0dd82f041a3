"""`prc-emo init`: a short recipe for a user's own file, sized for this machine."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from ..core.errors import UserError
from ..core.storage import write_text
from ..core.templates import one_line
from ..curriculum.wheel import ANGLES
from ..data.columns import ABSENT
from ..data.dialogue import Dialogue, gold_labels
from ..data.guess import Guess, guess_columns
from ..data.labels import doubts, map_text
from ..data.locate import HUB
from ..data.settings import UNDECIDED, DataSettings
from ..data.source import read_dialogues, read_tables
from ..data.stage import read_splits
from .sizing import training_lines, zero_shot_lines

DOUBTS = {
    "dialogue": "file makes it all one dialogue, and none leaves each row with no context.",
    "speaker": "An annotation must not be chosen, as the model would see it.",
    "label": "It must label each turn, and not a whole chat.",
}
USUAL_LABELS = "neutral,joy,anger,sadness,fear,surprise"
SHOWN_TURNS = 6


def write_first_recipe(
    settings: DataSettings, output: Path | None, ask: Callable[[str], str] | None = None
) -> str:
    """The file is read in full first. What is still in doubt then stops the recipe from running.

    `ask` puts a question to the user, if there is one at the terminal.
    """
    output = output or Path(f"{Path(str(settings.path)).stem}.yaml")
    if output.suffix not in (".yaml", ".yml"):
        raise UserError(f"{output}: a recipe's name should end in .yaml.")
    if output.exists():
        raise UserError(f"{output} exists already. Remove it, or name another recipe with -o.")
    table, _ = next(read_tables(settings))
    named = (*settings.labels, *settings.label_map) if settings.labels else ()
    guess = Guess({}, {}, {})
    if not table.standard:
        guess = guess_columns(table, settings.columns, ANGLES, named)
    # Until the user has chosen, the file is read without the columns that are in doubt.
    trial = guess.guessed | dict.fromkeys(guess.undecided, ABSENT)
    columns = settings.columns.model_copy(update=trial)
    settings = settings.model_copy(update={"columns": columns})
    dialogues = read_dialogues(settings)
    lines = [f"# Train and score with: prc-emo run {shlex.quote(str(output))}"]
    sample = f"The first dialogue, as it was read:\n{_shown(dialogues[0])}"
    if not (guess.undecided.get("label") or gold_labels(dialogues)):
        lines += zero_shot_lines(dialogues) + _data_lines(settings, output, guess)
        return _finish_unlabelled(lines, settings, output, sample, ask)
    found = [] if settings.labels or settings.dataset else doubts(dialogues)
    lines += training_lines(dialogues)
    lines += _data_lines(settings, output, guess)
    if found:
        lines += [f"  # {_yaml(d.label)} ({d.count}) is {d.cause}." for d in found[:20]]
        lines += ["  # Check this map, in which null leaves a turn unlabelled, and remove its #."]
        lines += [f"  # label_map: {map_text(found, settings)}"]
    elif not guess.undecided:
        lines += _checked_lines(settings, dialogues, is_prompted="extends: classic" not in lines[1])
    text = "\n".join(lines) + "\n"
    write_text(output, text)
    advice = " Check the guessed columns." * bool(guess.guessed)
    advice += f" Choose a column in place of each {UNDECIDED}." * bool(guess.undecided)
    if "label" in guess.guessed | guess.undecided:
        advice += " If nothing is labelled yet, begin again with data.columns.label=none."
    advice += " Some labels need mending first." * bool(found)
    return (
        f"{text}\n{sample}\n\nWrote {output}.{advice} Next: prc-emo run {shlex.quote(str(output))}"
    )


def _finish_unlabelled(
    lines: list[str],
    settings: DataSettings,
    output: Path,
    sample: str,
    ask: Callable[[str], str] | None,
) -> str:
    """Ask for the labels, if they are not given, and write a recipe that needs no labelled turn."""
    found = (
        f"{sample}\n\nNo turn of {settings.path} is labelled, so an LLM will give the first "
        "labels. (If a column has labels, name it with data.columns.label=NAME.)"
    )
    labels = settings.labels
    if not labels and ask:
        answer = ask(f"{found}\nWhich labels do you want? Put commas between them")
        labels = DataSettings.model_validate({"labels": answer}).labels
    if len(labels := tuple(filter(None, labels or ()))) < 2:
        raise UserError(f"{found}\nName two or more, as in data.labels={USUAL_LABELS}")
    names = list(map(_yaml, labels))
    lines += [
        f"  labels: {_yaml(labels)}",
        "# A sentence on what a label means can help, and so can a guess at how common one is.",
        "# zero_shot:",
        "#   definitions:",
        *(f"#     {name}: {UNDECIDED}" for name in names),
        "#   shares:",
        f"#     {names[0]}: {UNDECIDED}  # from 0 to 1; best for the commonest label",
    ]
    write_text(output, text := "\n".join(lines) + "\n")
    return f"{text}\n{sample}\n\nWrote {output}. Next: prc-emo run {shlex.quote(str(output))}"


def _shown(dialogue: Dialogue) -> str:
    lines = [
        f"  {turn.speaker}: {one_line(turn.text)[:80]}" + f"  [{turn.label}]" * bool(turn.label)
        for turn in dialogue.turns[:SHOWN_TURNS]
    ]
    more = len(dialogue.turns) - SHOWN_TURNS
    return "\n".join(lines + [f"  and {more} more turns"] * (more > 0))


def _checked_lines(
    settings: DataSettings, dialogues: list[Dialogue], is_prompted: bool
) -> list[str]:
    """The rest of a recipe whose data divide into splits."""
    splits, labels = read_splits(settings)
    # Only training data may decide the label set and its order, which every prompt shows.
    counts = Counter(dict.fromkeys(labels, 0))
    counts.update(gold_labels(splits["train"]))
    unseen = sorted(set(gold_labels(dialogues)) - set(labels))
    lines = _label_lines(counts, unseen) + _prompt_lines(dialogues, counts) * is_prompted
    if unplaced := [label for label in counts if label not in ANGLES]:
        lines += [
            "# These labels are off the emotion wheel, so their shifts count unweighted. To place",
            "# one, remove the # and give a similar emotion (joy, anger, fear...) or an angle.",
            "# curriculum:",
            "#   wheel:",
            *(f"#     {_yaml(label)}: {UNDECIDED}" for label in unplaced),
        ]
    return lines


def _yaml(value: object) -> str:
    """Quoted unless plainly safe, so that a user's text cannot become YAML."""
    if isinstance(value, tuple | list | dict):
        return json.dumps(value, ensure_ascii=False)
    text = str(value)
    if re.fullmatch(r"\w[\w./-]*( [\w./-]+)*", text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=False)


def _data_lines(settings: DataSettings, output: Path, guess: Guess) -> list[str]:
    path = str(settings.path)
    if not path.startswith(HUB):
        path = os.path.relpath(path, output.resolve().parent)
    others = settings.model_dump(exclude_defaults=True, exclude={"path", "columns", "labels"})
    lines = ["data:", *(f"  {k}: {_yaml(v)}" for k, v in ({"path": path} | others).items())]
    lines.append(
        "  columns:"
        if (columns := settings.columns.model_dump(exclude_none=True))
        else "  # columns:"
    )
    for role, name in columns.items():
        if role in guess.undecided:
            names = ", ".join(map(_yaml, guess.undecided[role]))
            lines.append(f"    {role}: {UNDECIDED}  # candidates: {names}. {DOUBTS[role]}")
        else:
            lines.append(f"    {role}: {_yaml(name)}" + "  # guessed" * (role in guess.guessed))
    lines += [
        f"    # {role}: {_yaml(name)}" for role, name in guess.found.items() if role not in columns
    ]
    if "group" not in columns:
        lines.append("    # group: customer  # keeps each customer's dialogues in one split")
    return lines


def _label_lines(counts: Counter[str], unseen: list[str]) -> list[str]:
    lines = ["  labels:  # with their counts in training; any other label is an error"]
    lines += [f"    - {_yaml(label)}  # {count}" for label, count in counts.most_common()]
    if unseen:
        note = f"  # Only in dev or test, where they count as errors: {', '.join(unseen)}"
        return [note, *(f"  # {line[2:]}" for line in lines)]
    return lines


def _prompt_lines(dialogues: list[Dialogue], counts: Counter[str]) -> list[str]:
    """A token is at least a byte, so this budget holds any utterance and the label list."""
    turns = (turn for dialogue in dialogues for turn in dialogue.turns if turn.label)
    longest = max(len(f"{turn.speaker * 3}{turn.text}".encode()) for turn in turns)
    needed = longest + len(", ".join(counts).encode()) + 200
    if needed <= 2048:
        return []
    return ["prompt:", f"  max_tokens: {needed}  # room for the longest utterance"]
