"""Unsloth as a contender. It patches transformers and pins older libraries, so it runs apart."""

import json
import subprocess
from pathlib import Path
from typing import Any

from prc_emo.llm.settings import ModelSettings

from .shapes import CARD_BYTES
from .workload import SETTINGS, Workload


class Unsloth:
    """Its slow imports begin at once, and it then waits for its job."""

    def __init__(self, python: str) -> None:
        command = [python, "-P", str(Path(__file__).with_name("unsloth_steps.py"))]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def measure(self, base: ModelSettings, work: Workload) -> dict[str, Any]:
        """It gets the paper's prompts, end to end in rows of their mean length, with no padding."""
        prompts = [work.completion("paper", e).tokens for step in work.steps for e in step]
        job = SETTINGS.model_dump() | {
            "model": base.name,
            "bytes": CARD_BYTES,
            "tokens": [token for prompt in prompts for token in prompt.tolist()],
            "length": sum(map(len, prompts)) // len(prompts),
        }
        output, _ = self.process.communicate(json.dumps(job))
        if self.process.returncode:
            raise RuntimeError(f"Unsloth ended with status {self.process.returncode}")
        return dict(json.loads(output.splitlines()[-1]))
