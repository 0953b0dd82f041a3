"""`prc-emo init`: a short recipe for a user's own file, sized for this machine."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import UserError, did_you_mean
from ..core.storage import write_text
from ..curriculum.wheel import ANGLES
from ..data.dialogue import Dialogue, gold_labels
from ..data.guess import guess_columns
from ..data.locate import HUB
from ..data.settings import Columns, DataSettings
from ..data.source import read_tables
from ..data.stage import read_splits
from .files import data_settings

# The largest model that trains in 4 bits on a GPU of at least so many GiB.
GPU_MODELS = {15: "Qwen/Qwen3-8B", 7: "Qwen/Qwen3-4B", 0: "Qwen/Qwen3-0.6B"}
KNOWLEDGE_GIB = 20
WANTED_STEPS = 60  # an epoch, so that a small file still gets enough updates


def write_first_recipe(source: str, overrides: Sequence[str], output: Path | None) -> str:
    """The file is read in full first, so a recipe that is written will get past `prepare`."""
    settings = data_settings(source, overrides)
    output = output or Path(f"{Path(str(settings.path)).stem}.yaml")
    if output.suffix not in (".yaml", ".yml"):
        raise UserError(f"{output}: a recipe's name should end in .yaml.")
    if output.exists():
        raise UserError(f"{output} exists already. Remove it, or name another recipe with -o.")
    table, _ = next(read_tables(settings))
    names, guessed = (
        ({}, set()) if table.standard else guess_columns(table, settings.columns, ANGLES)
    )
    columns = Columns(**settings.columns.model_dump(exclude_none=True) | names)
    settings = settings.model_copy(update={"columns": columns})
    splits, labels = read_splits(settings)
    dialogues = [dialogue for members in splits.values() for dialogue in members]
    # Only training data may decide the label set and its order, which every prompt shows.
    counts = Counter(dict.fromkeys(labels, 0))
    counts.update(gold_labels(splits["train"]))
    unseen = sorted(set(gold_labels(dialogues)) - set(labels))
    lines = [
        f"# Train and score with: prc-emo run {shlex.quote(str(output))}",
        *_machine_lines(counts.total()),
        *_data_lines(settings, output, guessed),
        *_label_lines(counts, unseen),
        *_prompt_lines(dialogues, counts),
    ]
    if unplaced := [label for label in counts if label not in ANGLES]:
        lines += [
            "# These labels are off the emotion wheel, so their shifts count unweighted. To place",
            "# one, remove the # and give a similar emotion (joy, anger, fear...) or an angle.",
            "# curriculum:",
            "#   wheel:",
            *(f"#     {_scalar(label)}: neutral" for label in unplaced),
        ]
    text = "\n".join(lines) + "\n"
    write_text(output, text)
    check = " Check the guessed columns." if guessed else ""
    return f"{text}\nWrote {output}.{check} Next: prc-emo run {shlex.quote(str(output))}"


def _scalar(value: object) -> str:
    """Quoted unless plainly safe, so that a user's text cannot become YAML."""
    text = str(value)
    if re.fullmatch(r"\w[\w./-]*( [\w./-]+)*", text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=False)


def _machine_lines(utterances: int) -> list[str]:
    from ..core.hardware import GIB, this_machine

    machine = this_machine()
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
    if memory < KNOWLEDGE_GIB or not find_spec("vllm"):
        need = f"vLLM and {KNOWLEDGE_GIB} GiB, or a server in knowledge.base_url"
        lines += ["knowledge:", f"  enabled: false  # it needs {need}"]
    return lines


def _data_lines(settings: DataSettings, output: Path, guessed: set[str]) -> list[str]:
    path = str(settings.path)
    if not path.startswith(HUB):
        path = os.path.relpath(path, output.resolve().parent)
    others = settings.model_dump(exclude_defaults=True, exclude={"path", "columns", "labels"})
    lines = ["data:", *(f"  {k}: {_scalar(v)}" for k, v in ({"path": path} | others).items())]
    if columns := settings.columns.model_dump(exclude_none=True):
        lines.append("  columns:")
        for role, name in columns.items():
            lines.append(f"    {role}: {_scalar(name)}" + "  # guessed" * (role in guessed))
        if "group" not in columns:
            lines.append("    # group: customer  # keeps each customer's dialogues in one split")
    return lines


def _label_lines(counts: Counter[str], unseen: list[str]) -> list[str]:
    lines = ["  labels:  # with their counts in training; any other label is an error"]
    for label, count in counts.most_common():
        commoner = [other for other in counts if counts[other] >= 10 * max(count, 1)]
        lines.append(
            f"    - {_scalar(label)}  # {count}.{did_you_mean(label, commoner)}".rstrip(".")
        )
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
