"""vLLM's own engine, with no server. It lives in a child process: only its end frees the GPU."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec

from ...errors import UserError
from ..settings import KnowledgeSettings
from .interface import Backend, Job, Reply

BATCH_SIZE = 512


class VllmBackend(Backend):
    def __init__(self, settings: KnowledgeSettings) -> None:
        if not find_spec("vllm"):
            raise UserError(
                'vLLM is not installed. In the prc-emo folder run `pip install ".[vllm]"`, or '
                "name a server in knowledge.base_url, or set knowledge.backend=transformers with a "
                "knowledge.model that is not quantised, such as Qwen/Qwen3-4B."
            )
        from transformers import AutoConfig

        from ...model.loading import fetching, load_tokenizer
        from .local import RequestEncoder

        self.capacity = settings.batch_size or BATCH_SIZE
        with fetching(settings.model):
            config = AutoConfig.from_pretrained(settings.model, revision=settings.revision)
        tokenizer = load_tokenizer(settings.model, settings.revision)
        self.encoder = RequestEncoder(settings, tokenizer, config)
        # If this process is killed its end of the pair closes, and the child leaves too.
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.channel = ours.makefile("rw", encoding="utf-8")
            self.child = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.vllm_engine", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                env={"VLLM_NO_USAGE_STATS": "1", "VLLM_LOGGING_LEVEL": "WARNING", **os.environ},
            )
        self._send(settings.model_dump() | {"context_tokens": self.encoder.context})

    def exchange(self, jobs: Sequence[Job]) -> list[Reply]:
        line = ""
        with suppress(ConnectionError):
            self._send([[self.encoder.encode(j.request), j.request.schema, j.seed] for j in jobs])
            line = self.channel.readline()
        if not line:
            cause = "vLLM ended; its own messages are above"
            return [Reply(job, failure=cause, fatal=True) for job in jobs]
        return [Reply(job, *answer) for job, answer in zip(jobs, json.loads(line), strict=True)]

    def close(self) -> None:
        with suppress(ConnectionError):
            self.channel.close()
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)  # the engine's own children too
        self.child.wait()

    def _send(self, message: object) -> None:
        print(json.dumps(message), file=self.channel, flush=True)
