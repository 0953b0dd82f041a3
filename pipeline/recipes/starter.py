"""`prc-emo init`: a short recipe for a user's own file, sized for this machine."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import UserError
from ..core.storage import write_text
from ..core.templates import one_line
from ..curriculum.wheel import ANGLES
from ..data.columns import ABSENT
from ..data.dialogue import Dialogue, gold_labels, wording
from ..data.guess import Guess, guess_columns
from ..data.labels import doubts, map_text
from ..data.locate import HUB
from ..data.settings import UNDECIDED, DataSettings
from ..data.source import read_dialogues, read_tables
from ..data.stage import read_splits
from .files import data_settings

# The largest model that trains in 4 bits on a GPU of at least so many GiB.
GPU_MODELS = {15: "Qwen/Qwen3-8B", 7: "Qwen/Qwen3-4B", 0: "Qwen/Qwen3-0.6B"}
KNOWLEDGE_GIB = 20
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Two words in five of English talk are among these, and few of any other language.
ENGLISH = re.compile(
    "the|and|you|your|that|this|it|its|is|are|be|have|not|dont|im|what|with|for|of|to|my|we|they|"
    "but|can|just|about|would|there|how|why|he|she|at|from|get|got|know|like|please|thanks?|sorry|"
    "yes|yeah|well|been|were|when|did|all|out|up|if|or|now|good|really|very|again"
)
DOUBTS = {
    "dialogue": "file makes it all one dialogue, and none leaves each row with no context.",
    "speaker": "An annotation must not be chosen, as the model would see it.",
    "label": "It must label each turn, and not a whole chat.",
}
SHOWN_TURNS = 6
WANTED_STEPS = 60  # an epoch, so that a small file still gets enough updates


def write_first_recipe(source: str, overrides: Sequence[str], output: Path | None) -> str:
    """The file is read in full first. What is still in doubt then stops the recipe from running."""
    settings = data_settings(source, overrides)
    output = output or Path(f"{Path(str(settings.path)).stem}.yaml")
    if output.suffix not in (".yaml", ".yml"):
        raise UserError(f"{output}: a recipe's name should end in .yaml.")
    if output.exists():
        raise UserError(f"{output} exists already. Remove it, or name another recipe with -o.")
    table, _ = next(read_tables(settings))
    guess = Guess({}, {}, {}) if table.standard else guess_columns(table, settings.columns, ANGLES)
    # Until the user has chosen, the file is read without the columns that are in doubt.
    trial = guess.guessed | dict.fromkeys(guess.undecided, ABSENT)
    columns = settings.columns.model_copy(update=trial)
    settings = settings.model_copy(update={"columns": columns})
    dialogues = read_dialogues(settings)
    lines = [f"# Train and score with: prc-emo run {shlex.quote(str(output))}"]
    sample = f"The first dialogue, as it was read:\n{_shown(dialogues[0])}"
    if not (guess.undecided.get("label") or gold_labels(dialogues)):
        raise UserError(
            f"{source}: no turn is labelled, so there is nothing to train on. If a column has the "
            f"labels, name it with data.columns.label=NAME. A trained model labels such a file "
            f"with `prc-emo predict`.\n{sample}"
        )
    found = [] if settings.labels or settings.dataset else doubts(dialogues)
    lines += _machine_lines(len(gold_labels(dialogues)), _is_english(dialogues))
    lines += _data_lines(settings, output, guess)
    if found:
        lines += [f"  # {_scalar(d.label)} ({d.count}) is {d.cause}." for d in found[:20]]
        lines += ["  # Check this map, in which null leaves a turn unlabelled, and remove its #."]
        lines += [f"  # label_map: {map_text(found, settings)}"]
    elif not guess.undecided:
        lines += _checked_lines(settings, dialogues, is_prompted="extends: classic" not in lines[1])
    text = "\n".join(lines) + "\n"
    write_text(output, text)
    advice = " Check the guessed columns." * bool(guess.guessed)
    advice += f" Choose a column in place of each {UNDECIDED}." * bool(guess.undecided)
    advice += " Some labels need mending first." * bool(found)
    return (
        f"{text}\n{sample}\n\nWrote {output}.{advice} Next: prc-emo run {shlex.quote(str(output))}"
    )


def _shown(dialogue: Dialogue) -> str:
    lines = [
        f"  {turn.speaker}: {one_line(turn.text)[:80]}" + f"  [{turn.label}]" * bool(turn.label)
        for turn in dialogue.turns[:SHOWN_TURNS]
    ]
    more = len(dialogue.turns) - SHOWN_TURNS
    return "\n".join(lines + [f"  and {more} more turns"] * (more > 0))


def _is_english(dialogues: list[Dialogue]) -> bool:
    text = " ".join(turn.text[:500] for dialogue in dialogues[:500] for turn in dialogue.turns[:50])
    words = wording(text).split()
    return sum(bool(ENGLISH.fullmatch(word)) for word in words) >= 0.12 * len(words)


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
            *(f"#     {_scalar(label)}: {UNDECIDED}" for label in unplaced),
        ]
    return lines


def _scalar(value: object) -> str:
    """Quoted unless plainly safe, so that a user's text cannot become YAML."""
    text = str(value)
    if re.fullmatch(r"\w[\w./-]*( [\w./-]+)*", text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=False)


def _machine_lines(utterances: int, is_english: bool) -> list[str]:
    from ..core.hardware import GIB, this_machine

    machine = this_machine()
    if machine.device == "cpu" and not is_english:
        note = "no CUDA GPU here, and the text is not English: a multilingual encoder"
        return [f"extends: classic  # {note}", "model:", f"  name: {MULTILINGUAL}"]
    if machine.device == "cpu":
        per_step = min(max(utterances // WANTED_STEPS, 4), 24)
        return [
            "extends: cpu  # no CUDA GPU here: a small, mostly English model",
            "train:",
            f"  utterances_per_step: {per_step}",
            f"  epochs: {3 if utterances > 2000 else 4}",
        ]
    memory = machine.memory / GIB
    model = next(name for needed, name in GPU_MODELS.items() if memory >= needed)
    lines = [f"extends: gpu  # a CUDA GPU with {memory:.0f} GiB", "model:", f"  name: {model}"]
    if not is_english:
        lines += ["retrieval:", f"  encoder: {MULTILINGUAL}", "  sources: [train]"]
    if memory < KNOWLEDGE_GIB or not find_spec("vllm"):
        need = f"vLLM and {KNOWLEDGE_GIB} GiB, or a server in knowledge.base_url"
        lines += ["knowledge:", f"  enabled: false  # it needs {need}"]
    return lines


def _data_lines(settings: DataSettings, output: Path, guess: Guess) -> list[str]:
    path = str(settings.path)
    if not path.startswith(HUB):
        path = os.path.relpath(path, output.resolve().parent)
    others = settings.model_dump(exclude_defaults=True, exclude={"path", "columns", "labels"})
    lines = ["data:", *(f"  {k}: {_scalar(v)}" for k, v in ({"path": path} | others).items())]
    lines.append(
        "  columns:"
        if (columns := settings.columns.model_dump(exclude_none=True))
        else "  # columns:"
    )
    for role, name in columns.items():
        if role in guess.undecided:
            names = ", ".join(map(_scalar, guess.undecided[role]))
            lines.append(f"    {role}: {UNDECIDED}  # candidates: {names}. {DOUBTS[role]}")
        else:
            lines.append(f"    {role}: {_scalar(name)}" + "  # guessed" * (role in guess.guessed))
    lines += [
        f"    # {role}: {_scalar(name)}"
        for role, name in guess.found.items()
        if role not in columns
    ]
    if "group" not in columns:
        lines.append("    # group: customer  # keeps each customer's dialogues in one split")
    return lines


def _label_lines(counts: Counter[str], unseen: list[str]) -> list[str]:
    lines = ["  labels:  # with their counts in training; any other label is an error"]
    lines += [f"    - {_scalar(label)}  # {count}" for label, count in counts.most_common()]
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
