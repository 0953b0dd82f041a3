"""The lines of a first recipe that choose its model, by this machine and the file."""

import re
from importlib.util import find_spec

from ..data.dialogue import Dialogue, gold_labels, wording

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
WANTED_STEPS = 60  # an epoch, so that a small file still gets enough updates
SMALL_MULTILINGUAL_LLM = "Qwen/Qwen3-0.6B"


def _is_english(dialogues: list[Dialogue]) -> bool:
    text = " ".join(turn.text[:500] for dialogue in dialogues[:500] for turn in dialogue.turns[:50])
    words = wording(text).split()
    return sum(bool(ENGLISH.fullmatch(word)) for word in words) >= 0.12 * len(words)


def training_lines(dialogues: list[Dialogue]) -> list[str]:
    from ..core.hardware import GIB, this_machine

    machine, is_english = this_machine(), _is_english(dialogues)
    utterances = len(gold_labels(dialogues))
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
    model = _gpu_model(memory)
    lines = [f"extends: gpu  # a CUDA GPU with {memory:.0f} GiB", "model:", f"  name: {model}"]
    if not is_english:
        lines += ["retrieval:", f"  encoder: {MULTILINGUAL}", "  sources: [train]"]
    if memory < KNOWLEDGE_GIB or not find_spec("vllm"):
        need = f"vLLM and {KNOWLEDGE_GIB} GiB, or a server in knowledge.base_url"
        lines += ["knowledge:", f"  enabled: false  # it needs {need}"]
    return lines


def _gpu_model(gib: float) -> str:
    return next(name for needed, name in GPU_MODELS.items() if gib >= needed)


def zero_shot_lines(dialogues: list[Dialogue]) -> list[str]:
    from ..core.hardware import GIB, this_machine

    machine = this_machine()
    lines = [
        "extends: zero-shot  # an LLM is prompted, and nothing is trained",
        "# For a larger LLM on a server, set model.name, knowledge.base_url and prompt.window=4.",
    ]
    if machine.device == "cuda":
        lines += ["model:", f"  name: {_gpu_model(machine.memory / GIB)}", "  quantization: nf4"]
        return [*lines, "prompt:", "  window: 4  # earlier turns that the LLM reads"]
    return lines + ["model:", f"  name: {SMALL_MULTILINGUAL_LLM}"] * (not _is_english(dialogues))
