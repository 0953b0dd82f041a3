"""`--dry-run`: count requests and their tokens. It loads no weights and contacts no LLM server."""

from collections.abc import Sequence
from contextlib import closing

from .ask import distinct
from .backends.choice import backend_name
from .cache import Cache
from .request import Request
from .settings import KnowledgeSettings


def count_requests(requests: Sequence[Request], settings: KnowledgeSettings) -> str:
    keyed = distinct(requests, settings)
    with closing(Cache()) as cache:
        missing = [r for r, key in keyed.items() if not cache.find(settings.cache_keys(key))]
    name = backend_name(settings)
    limit = settings.context_tokens - settings.max_tokens
    if name == "openai" or settings.is_imported:
        from .backends.server.length import estimate_tokens

        sizes, basis = [estimate_tokens(r.text) for r in missing], "estimated from their length"
    else:
        from ..llm.chat import ChatEncoder
        from ..llm.loading import load_tokenizer

        encoder = ChatEncoder(load_tokenizer(settings.model, settings.revision))
        sizes, basis = [len(encoder.message(r.text)) for r in missing], "by the model's tokenizer"
    return (
        f"{settings.model} through {name}\n"
        f"{len(requests):,} requests, {len(keyed):,} distinct, "
        f"{len(keyed) - len(missing):,} in the cache, {len(missing):,} to send\n"
        f"{sum(min(size, limit) for size in sizes):,} prompt tokens ({basis})\n"
        f"at most {len(missing) * settings.max_tokens:,} reply tokens, retries aside"
    )
