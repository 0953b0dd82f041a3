"""Any OpenAI-compatible server: vLLM, llama.cpp, Ollama or a hosted API."""

import json
import logging
import re
from collections.abc import Sequence
from queue import SimpleQueue
from threading import Thread
from typing import Any

import openai

from ...errors import UserError
from ...llm_server import key_in, open_client
from ..settings import KnowledgeSettings
from .interface import CUT_OFF, Backend, Job, Reply

log = logging.getLogger(__name__)

BYTES_PER_TOKEN = 4
TOO_LONG = re.compile(r"context.(length|size|window)|too long|too many tokens", re.IGNORECASE)
# A server tokenises the message itself, and would take "<|im_end|>" or "[INST]" for the real thing.
CONTROL_TOKEN = re.compile(r"<(?=[|｜/a-zA-Z]\S*>)|\[(?=/?[A-Z_]{4,}\])")


def estimate_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN


class ServerBackend(Backend):
    def __init__(self, settings: KnowledgeSettings) -> None:
        self.settings = settings
        self.capacity = settings.concurrency
        self.replies: SimpleQueue[Reply] = SimpleQueue()
        self.reached = False
        self.key = key_in(settings.api_key_env)
        self.client = open_client(str(settings.base_url), self.key, settings.timeout)
        # Servers spell these differently. Most ignore what they don't know; the rest say so.
        self.options: dict[str, Any] = {
            "max_tokens": settings.max_tokens,
            "max_completion_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "repetition_penalty": settings.repetition_penalty,
            "repeat_penalty": settings.repetition_penalty,
            "chat_template_kwargs": {"enable_thinking": False},
            "reasoning_effort": "none",
        }
        self.refused: frozenset[str] = frozenset()

    def exchange(self, jobs: Sequence[Job]) -> list[Reply]:
        for job in jobs:
            # Daemons, so that Ctrl-C does not wait for a server that hangs.
            Thread(target=self._work, args=(job,), daemon=True).start()
        replies = [self.replies.get()]
        while not self.replies.empty():
            replies.append(self.replies.get())
        return replies

    def close(self) -> None:
        self.client.close()

    def _work(self, job: Job) -> None:
        try:
            reply = self._ask(job, self.settings.context_tokens - self.settings.max_tokens)
        except UserError as error:
            reply = Reply(job, failure=str(error), fatal=True)
        except Exception as error:  # a thread that died silently would leave the stage waiting
            reply = Reply(job, failure=f"not a chat completion ({type(error).__name__})")
        self.replies.put(reply)

    def _ask(self, job: Job, limit: int, dropped: frozenset[str] = frozenset()) -> Reply:
        text = job.request.fitted(estimate_tokens, limit)
        schema = {"name": "reply", "strict": True, "schema": json.loads(job.request.schema)}
        wanted = self.options | {"seed": job.seed}
        options = {
            name: value for name, value in wanted.items() if name not in self.refused | dropped
        }
        try:
            completion = self.client.chat.completions.create(
                model=self.settings.model,
                messages=[{"role": "user", "content": CONTROL_TOKEN.sub(r"\g<0> ", text)}],
                extra_body=options
                | {"response_format": {"type": "json_schema", "json_schema": schema}},
            )
        except openai.APITimeoutError:
            return Reply(
                job, failure=f"no reply in {self.settings.timeout:g} s (knowledge.timeout)"
            )
        except openai.APIConnectionError:
            cause = f"cannot connect to {self.settings.base_url}"
            return Reply(job, failure=cause, fatal=not self.reached)
        except openai.APIStatusError as error:
            if error.status_code in (400, 413, 422):
                # Tokens were only estimated, and the server's context may be smaller than ours.
                if TOO_LONG.search(error.message):
                    return self._ask(job, estimate_tokens(text) * 2 // 3, dropped)
                # An error that echoes the whole request names every option, and blames none.
                named = [name for name in options if name in error.message]
                if 0 < len(named) < len(options):
                    return self._ask(job, limit, dropped | {min(named, key=error.message.index)})
            return self._failure(job, error)
        self.reached = True
        if dropped - self.refused:
            self.refused |= dropped
            log.info("  left out, as the server does not take it: %s", ", ".join(sorted(dropped)))
        choice = completion.choices[0]
        if choice.finish_reason in ("length", "content_filter"):
            return Reply(job, failure=CUT_OFF if choice.finish_reason == "length" else "filtered")
        return Reply(job, str(choice.message.content or ""))

    def _failure(self, job: Job, error: openai.APIStatusError) -> Reply:
        status, settings = error.status_code, self.settings
        if status in (401, 403):
            # Without the server's words, which often quote the key.
            cause = f"{settings.base_url} refused the key in ${settings.api_key_env} ({status})"
            return Reply(
                job, failure=cause + ("" if self.key else ", which is not set"), fatal=True
            )
        words = (error.message.replace(self.key, "***") if self.key else error.message)[:300]
        if status == 404 or (status == 400 and settings.model in error.message):
            cause = f'{settings.base_url} does not serve the model "{settings.model}": {words}'
        elif status == 429 or "retry-after" in error.response.headers:
            cause = f"the server keeps asking to wait. Lower knowledge.concurrency: {words}"
        elif status < 400:
            cause = f"{settings.base_url} redirects elsewhere. Name the final address instead"
        else:
            return Reply(job, failure=f"HTTP {status}: {words}")
        return Reply(job, failure=cause, fatal=True)
