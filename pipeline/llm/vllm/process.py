"""vLLM's own engine, with no server. It lives in a child process: only its end frees the GPU."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from ...core.distributed import LAUNCHER_VARIABLES
from ...core.errors import UserError
from ..hub import is_offline

ENDED = "vLLM ended; its own messages are above"


class Output(NamedTuple):
    text: str
    finish_reason: str
    log_probabilities: list[float]  # of the request's logprob_token_ids, as its first token


def require_vllm(otherwise: str) -> None:
    if not find_spec("vllm"):
        raise UserError(
            'vLLM is not installed. In the prc-emo folder run `pip install ".[vllm]"`, or '
            f"{otherwise}."
        )


class VllmProcess:
    """`options` are those of vllm.LLM, and `adapter` is a LoRA folder to apply to every request."""

    def __init__(self, options: dict[str, Any], adapter: str | None = None) -> None:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(LAUNCHER_VARIABLES)}
        if not Path(options["model"]).is_dir() and is_offline():
            inherited["HF_HUB_OFFLINE"] = "1"
        # If this process is killed its end of the pair closes, and the child leaves too.
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.channel = ours.makefile("rw", encoding="utf-8")
            self.child = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.engine", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                env={"VLLM_NO_USAGE_STATS": "1", "VLLM_LOGGING_LEVEL": "WARNING", **inherited},
            )
        try:
            # Waited for, so that a second engine sees the memory that this one takes.
            if not self._exchange([options, adapter]):
                raise UserError(f"{ENDED}.")
        except BaseException:
            self.close()
            raise

    def generate(self, requests: Iterable[tuple[list[int], dict[str, Any]]]) -> list[Output] | None:
        """A request is tokens and vllm.SamplingParams' options. None if the engine has ended."""
        line = self._exchange(list(requests))
        return [Output(*output) for output in json.loads(line)] if line else None

    def close(self) -> None:
        with suppress(ConnectionError):
            self.channel.close()
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)  # the engine's own children too
        self.child.wait()

    def _exchange(self, message: object) -> str:
        with suppress(ConnectionError):
            print(json.dumps(message), file=self.channel, flush=True)
            return self.channel.readline()
        return ""
