"""A local model through transformers, held to the schema by llguidance."""

import gc
from collections import deque
from collections.abc import Sequence
from functools import cache

import llguidance.hf
import llguidance.numpy
import numpy as np
import torch
from llguidance import LLMatcher
from torch import Tensor

from ...core.hardware import this_machine
from ...llm.architecture import layer_shapes, require_batched_decoding
from ...llm.decoding import start_decoding
from ...llm.loading import load_base_model, load_config, load_tokenizer
from ...llm.settings import ModelSettings
from ...llm.tree import Tokens
from ..settings import KnowledgeSettings
from .interface import CUT_OFF, Backend, Job, Reply
from .local import RequestEncoder

BATCH_SIZE = 128
# The share of memory that one batch's keys and values may take.
MEMORY_SHARE = 0.1
# As `generate` does by default. It also spares sorting the whole vocabulary for top-p.
TOP_K = 50


class TransformersBackend(Backend):
    def __init__(self, settings: KnowledgeSettings) -> None:
        self.settings = settings
        self.capacity = settings.batch_size or BATCH_SIZE
        machine = this_machine()
        config = load_config(settings.model, settings.revision)
        require_batched_decoding(config)
        tokenizer = load_tokenizer(settings.model, settings.revision)
        self.encoder = RequestEncoder(settings, tokenizer, config)
        base = ModelSettings(name=settings.model, revision=settings.revision)
        self.model = load_base_model(base, machine, self.encoder.context)
        size = config.get_text_config().vocab_size
        self.vocabulary = llguidance.hf.from_tokenizer(tokenizer, size)
        self.matcher = cache(self._compile)
        token_bytes = 2 * sum(layer.keys for layer in layer_shapes(config)) * machine.dtype.itemsize
        self.batch_tokens = machine.memory * MEMORY_SHARE / token_bytes
        self.waiting: deque[tuple[Job, Tokens]] = deque()

    def exchange(self, jobs: Sequence[Job]) -> list[Reply]:
        self.waiting += ((j, np.array(self.encoder.encode(j.request), np.int32)) for j in jobs)
        batch = [self.waiting.popleft()]
        width = len(batch[0][1])
        while self.waiting:
            width = max(width, len(self.waiting[0][1]))
            if (len(batch) + 1) * (width + self.settings.max_tokens) > self.batch_tokens:
                break
            batch.append(self.waiting.popleft())
        return self._generate([job for job, _ in batch], [prompt for _, prompt in batch])

    def close(self) -> None:
        del self.model
        gc.collect()
        torch.cuda.empty_cache()

    def _compile(self, schema: str) -> LLMatcher:
        # Fixed separators, or a model could spend its whole reply on white space.
        grammar = LLMatcher.grammar_from_json_schema(
            schema,
            overrides={"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "},
        )
        return LLMatcher(self.vocabulary, grammar)

    @torch.inference_mode()
    def _generate(self, jobs: list[Job], prompts: list[Tokens]) -> list[Reply]:
        steps, device = self.settings.max_tokens, self.model.device
        decoder = start_decoding(self.model, prompts, steps)
        matchers = [self.matcher(job.request.schema).deep_copy() for job in jobs]
        # Each job draws its own random numbers, so a reply does not depend on its neighbours'.
        draws = np.stack([np.random.default_rng(job.seed).random(steps) for job in jobs])
        width = max(map(len, prompts))
        seen = torch.tensor(np.stack([np.resize(p, width) for p in prompts]), device=device).long()
        outputs: list[list[int]] = [[] for _ in jobs]
        active = list(range(len(jobs)))
        for step in range(steps):
            allowed = self._allowed([matchers[row] for row in active]).to(device)
            luck = torch.tensor(draws[active, step], dtype=torch.float32, device=device)
            tokens = sample(decoder.logits, allowed, seen, luck, self.settings)
            for row, token in zip(active, tokens.tolist(), strict=True):
                outputs[row].append(token)
                matchers[row].consume_token(token)
            seen = torch.cat([seen, tokens[:, None]], dim=1)
            places = _compact([not matchers[row].is_stopped() for row in active])
            if not places or step == steps - 1:
                break
            if len(places) < len(active):
                active = [active[place] for place in places]
                rows = torch.tensor(places, device=device)
                decoder.keep(rows)
                tokens, seen = tokens[rows], seen[rows]
            decoder.advance(tokens)
        return [
            Reply(job, self.vocabulary.decode_str(output))
            if matcher.is_accepting()
            else Reply(job, failure=matcher.get_error()[:200] or CUT_OFF)
            for job, output, matcher in zip(jobs, outputs, matchers, strict=True)
        ]

    def _allowed(self, matchers: list[LLMatcher]) -> Tensor:
        size = self.vocabulary.vocab_size
        bits = llguidance.numpy.allocate_token_bitmask(len(matchers), size)
        for row, matcher in enumerate(matchers):
            llguidance.numpy.fill_next_token_bitmask(matcher, bits, row)
        flags = np.unpackbits(bits.view(np.uint8), axis=1, count=size, bitorder="little")
        return torch.from_numpy(flags.view(np.bool_))


def sample(
    logits: Tensor, allowed: Tensor, seen: Tensor, luck: Tensor, settings: KnowledgeSettings
) -> Tensor:
    """A token for each row: penalty, temperature, top-k and top-p, in `generate`'s order."""
    scores = torch.where(allowed, logits, -torch.inf).float()
    old, penalty = scores.gather(1, seen), settings.repetition_penalty
    scores.scatter_(1, seen, torch.where(old < 0, old * penalty, old / penalty))
    if not settings.temperature:
        return scores.argmax(1)
    best, tokens = scores.topk(TOP_K)
    chances = (best / settings.temperature).softmax(1)
    chances[chances.cumsum(1) - chances >= settings.top_p] = 0
    bounds = chances.cumsum(1)
    choice = (bounds < luck[:, None] * bounds[:, -1:]).sum(1, keepdim=True)
    return tokens.gather(1, choice)[:, 0]


def _compact(running: list[bool]) -> list[int]:
    """The running rows, with the last ones moved into the gaps so that few rows move."""
    count = sum(running)
    spare = (place for place in range(count, len(running)) if running[place])
    return [place if running[place] else next(spare) for place in range(count)]
