"""What the two back ends that run the LLM on this machine have in common."""

from typing import Any

from ...llm.chat import ChatEncoder
from ..request import Request
from ..settings import KnowledgeSettings


class RequestEncoder:
    """Requests as token ids that fit the model's context, with thinking off."""

    def __init__(self, settings: KnowledgeSettings, tokenizer: Any, config: Any) -> None:
        self.encoder = ChatEncoder(tokenizer)
        longest = getattr(config.get_text_config(), "max_position_embeddings", None)
        self.context = min(settings.context_tokens, longest or settings.context_tokens)
        self.limit = self.context - settings.max_tokens

    def encode(self, request: Request) -> list[int]:
        message = self.encoder.message
        tokens = message(request.text)
        if len(tokens) > self.limit:
            tokens = message(request.fitted(lambda text: len(message(text)), self.limit))
        return tokens
