"""Send requests to the server, several at a time, and tell its faults apart."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from math import exp
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

import openai

from ....core.errors import UserError
from ....llm.client import key_in, open_client
from ...request import Fields, Token
from ...settings import KnowledgeSettings
from ..interface import CUT_OFF, Backend, Job, Reply
from .dialect import Dialect
from .identity import Identity
from .length import CutDetector, estimate_tokens, prompt_tokens

log = logging.getLogger(__name__)

TOO_LONG = re.compile(r"context.(length|size|window)|too long|too many tokens", re.IGNORECASE)
# A server tokenises the message itself, and would take "<|im_end|>" or "[INST]" for the real thing.
CONTROL_TOKEN = re.compile(r"<(?=[|｜/a-zA-Z]\S*>)|\[(?=/?[A-Z_]{4,}\])")
# These may be about the request's fields, or about its text alone.
REFUSALS = (400, 403, 413, 422)
# It holds no text of the user's, so a refusal of it is about the fields.
TRIAL = "Reply with only a JSON object that says hello."
BRIEF = 16  # tokens of a reply that will not be read


class ServerBackend(Backend):
    def __init__(self, settings: KnowledgeSettings) -> None:
        self.settings = settings
        self.capacity = settings.concurrency
        self.replies: SimpleQueue[Reply] = SimpleQueue()
        self.key = key_in(settings.api_key_env)
        self.client = open_client(str(settings.base_url), self.key, settings.timeout)
        self.dialect = Dialect(settings)
        self.accepted: Dialect | None = None  # the last in which a request went through
        self.negotiating = Lock()
        self.identity = Identity(settings, self.client, self._answers_to)
        self.detector = CutDetector(self._count)
        self.has_cut = False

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
        settings = self.settings
        try:
            reply = self._ask(job, settings.context_tokens - settings.max_tokens)
        except UserError as error:
            reply = Reply(job, failure=str(error), fatal=True)
        except openai.APITimeoutError:
            reply = Reply(job, failure=f"no reply in {settings.timeout:g} s (knowledge.timeout)")
        except openai.APIConnectionError:
            cause = f"cannot connect to {settings.base_url}"
            reply = Reply(job, failure=cause, fatal=not self.accepted)
        except openai.APIStatusError as error:
            reply = self._failure(job, error)
        except Exception as error:  # a thread that died silently would leave the stage waiting
            log.debug("A reply could not be read:", exc_info=True)
            reply = Reply(job, failure=f"not a chat completion ({type(error).__name__})")
        self.replies.put(reply)

    def _ask(self, job: Job, limit: int) -> Reply:
        text, dialect = job.request.fitted(estimate_tokens, limit), self.dialect
        try:
            completion = self._send(text, dialect.fields(job.request.schema, job.seed))
        except openai.APIStatusError as error:
            if error.status_code not in REFUSALS:
                raise
            self._adapt(dialect, dialect, job.request.schema)
            if self.dialect is not dialect:
                return self._ask(job, limit)
            # Tokens were only estimated, and the server's context may be smaller than ours.
            if TOO_LONG.search(error.message):
                return self._ask_shorter(job, text)
            raise
        if fault := getattr(completion, "error", None):
            return Reply(job, failure=self._words(fault))
        choice = completion.choices[0]
        self.accepted = dialect
        self.identity.check(completion.model)
        if self.detector.was_cut(text, prompt_tokens(completion)):
            if not self.has_cut:
                self.has_cut = True
                log.warning(
                    "The server cuts long prompts to %d tokens, so long dialogues are sent without "
                    "their middle. To send them whole, raise its context length.",
                    prompt_tokens(completion),
                )
            return self._ask_shorter(job, text)
        if choice.finish_reason == "length":
            if dialect.reasons or not _has_reasoned(completion):
                return Reply(job, failure=CUT_OFF)
            self._adapt(dialect, replace(dialect, reasons=True), job.request.schema)
            return self._ask(job, limit)
        if choice.finish_reason == "content_filter" or choice.message.refusal:
            return Reply(job, failure=self._words(choice.message.refusal or "filtered"))
        adapted = bool(dialect.departures() or self.settings.revision)  # it is told no revision
        content, tokens = str(choice.message.content or ""), _tokens(choice)
        return Reply(job, content, adapted=adapted, tokens=tokens)

    def _ask_shorter(self, job: Job, text: str) -> Reply:
        limit = estimate_tokens(text) * 2 // 3
        if estimate_tokens(job.request.task + job.request.gap + job.request.question) >= limit:
            return Reply(job, failure="the server's context is too small for the instructions")
        return replace(self._ask(job, limit), adapted=True)

    def _adapt(self, used: Dialect, wanted: Dialect, schema: str) -> None:
        """Settle on a dialect that the server takes, unless another thread has done so."""
        refusals = []

        def accepts(dialect: Dialect) -> bool:
            try:
                self._send(TRIAL, dialect.fields(schema))
            except openai.APIStatusError as error:
                if error.status_code not in REFUSALS:
                    raise
                refusals.append(error)
                return False
            return True

        with self.negotiating:
            if self.dialect is not used or self.accepted is wanted:
                return
            found = wanted if wanted is used and accepts(used) else wanted.negotiated(accepts)
            if not found:
                words = self._words(refusals[-1].message)
                raise UserError(
                    f'{self.settings.base_url} does not serve the model "{self.settings.model}", '
                    f"or refuses the key or knowledge.extra_body: {words}"
                )
            self.dialect = self.accepted = found
            if found is not used:
                log.info("  as the server needs it: %s", found.departures())

    def _send(self, text: str, fields: Fields, model: str | None = None) -> Any:
        return self.client.chat.completions.create(
            model=model or self.settings.model,
            messages=[{"role": "user", "content": CONTROL_TOKEN.sub(r"\g<0> ", text)}],
            extra_body=fields,
        )

    def _probe(self, text: str, model: str | None = None) -> Any:
        """A request whose reply does not matter. None if the server refuses it."""
        fields = self.dialect.fields("{}")
        fields |= dict.fromkeys(fields.keys() & {"max_tokens", "max_completion_tokens"}, BRIEF)
        fields.pop("response_format", None)
        try:
            return self._send(text, fields, model)
        except openai.APIStatusError as error:
            if error.status_code == 429:
                raise
            return None

    def _answers_to(self, model: str) -> bool:
        return self._probe(TRIAL, model) is not None

    def _count(self, text: str) -> int:
        completion = self._probe(text)
        return prompt_tokens(completion) if completion else 0

    def _words(self, message: object) -> str:
        return (str(message).replace(self.key, "***") if self.key else str(message))[:300]

    def _failure(self, job: Job, error: openai.APIStatusError) -> Reply:
        status, settings, words = error.status_code, self.settings, self._words(error.message)
        if status == 401:
            # Without the server's words, which often quote the key.
            cause = f"{settings.base_url} refused the key in ${settings.api_key_env} ({status})"
            cause += "" if self.key else ", which is not set"
        elif status == 404:
            cause = f'{settings.base_url} does not serve the model "{settings.model}": {words}'
        elif status == 429 or "retry-after" in error.response.headers:
            cause = f"the server keeps asking to wait. Lower knowledge.concurrency: {words}"
        elif status < 400:
            cause = f"{settings.base_url} redirects elsewhere. Name the final address instead"
        else:
            return Reply(job, failure=f"HTTP {status}: {words}")
        return Reply(job, failure=cause, fatal=True)


def _tokens(choice: Any) -> list[Token]:
    def spelling(token: Any) -> bytes:
        """A token may be part of a letter, which only its bytes can show."""
        return bytes(token.bytes) if token.bytes else str(token.token).encode(errors="replace")

    return [
        Token(spelling(t), exp(t.logprob), {spelling(o): exp(o.logprob) for o in t.top_logprobs})
        for t in getattr(choice.logprobs, "content", None) or ()
        if t.top_logprobs
    ]


def _has_reasoned(completion: Any) -> bool:
    message = completion.choices[0].message
    details = getattr(completion.usage, "completion_tokens_details", None)
    return bool(
        getattr(details, "reasoning_tokens", None)
        or getattr(message, "reasoning", None)
        or getattr(message, "reasoning_content", None)
        or "<think>" in (message.content or "")
    )
