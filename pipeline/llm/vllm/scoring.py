"""Score labels on vLLM, whose prefix cache does what our trees do."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from ...core.errors import UserError
from ...core.storage import read_json
from ..client import key_in, open_client
from ..log_probs import Advance, LogProbs
from ..scoring import Scorer
from ..settings import ADAPTER, ADAPTER_CONFIG, ModelSettings, ScoringSettings
from ..tree import Tokens
from .process import ENDED, VllmProcess, require_vllm

# vLLM's own limits.
MOST_TOKEN_IDS = 128
LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)

PROMPTS_A_REQUEST = 32
REQUESTS_AT_ONCE = 16
TIMEOUT = 600

Answers = Sequence[Sequence[int]]


@dataclass(frozen=True)
class ServedModel:
    """A tuned model as vLLM is to run it."""

    id: str
    weights: ModelSettings
    adapter: Path | None
    max_tokens: int


def lora_rank(folder: Path) -> int:
    """The smallest max_lora_rank that vLLM takes and the adapter fits in."""
    rank = read_json(folder / ADAPTER_CONFIG)["r"]
    return next((allowed for allowed in LORA_RANKS if allowed >= rank), rank)


class _NextTokenScorer(Scorer):
    """Asks for the next token's log-probabilities after each distinct opening of a label."""

    @abstractmethod
    def _next(self, prompts: list[list[int]], tokens: list[int]) -> list[list[float]]: ...

    def _score(self, prompts: Sequence[Tokens], advance: Advance) -> LogProbs:
        steps: dict[tuple[int, ...], list[tuple[int, int]]] = defaultdict(list)
        for label, answer in enumerate(self.answers):
            for length, token in enumerate(answer):
                steps[tuple(answer[:length])].append((label, token))
        scores = np.zeros((len(prompts), len(self.answers)))
        for opening, pairs in steps.items():
            rows = [[*prompt.tolist(), *opening] for prompt in prompts]
            for start in range(0, len(pairs), MOST_TOKEN_IDS):
                labels, tokens = zip(*pairs[start : start + MOST_TOKEN_IDS], strict=True)
                distinct, columns = np.unique(tokens, return_inverse=True)
                scores[:, labels] += np.array(self._next(rows, distinct.tolist()))[:, columns]
        advance(len(prompts))
        return scores


class EngineScorer(_NextTokenScorer):
    def __init__(self, model: ServedModel, settings: ScoringSettings, answers: Answers) -> None:
        super().__init__(answers)
        require_vllm("name a vLLM server in scoring.base_url")
        options: dict[str, Any] = {
            "model": model.weights.name,
            "revision": model.weights.revision,
            "max_model_len": model.max_tokens,
            "tensor_parallel_size": settings.gpus,
            "gpu_memory_utilization": settings.gpu_memory,
            "enforce_eager": settings.eager,
        }
        if model.adapter:
            options |= {"enable_lora": True, "max_lora_rank": lora_rank(model.adapter)}
        self.process = VllmProcess(options, str(model.adapter) if model.adapter else None)

    def _next(self, prompts: list[list[int]], tokens: list[int]) -> list[list[float]]:
        sampling = {"max_tokens": 1, "temperature": 0, "logprob_token_ids": tokens}
        outputs = self.process.generate((prompt, sampling) for prompt in prompts)
        if outputs is None:
            raise UserError(f"{ENDED}.")
        return [output.log_probabilities for output in outputs]

    def close(self) -> None:
        self.process.close()


class ServerScorer(_NextTokenScorer):
    """The server must know the model by its id, so that no other model answers in its place."""

    def __init__(self, model: ServedModel, settings: ScoringSettings, answers: Answers) -> None:
        super().__init__(answers)
        self.name, self.settings = model.id, settings
        self.client = open_client(str(settings.base_url), key_in(settings.api_key_env), TIMEOUT)
        if model.adapter:
            with safe_open(model.adapter / ADAPTER, "numpy") as adapter:
                if any(".linear_attn." in name for name in adapter.keys()):  # noqa: SIM118
                    self._require_version()

    def _require_version(self) -> None:
        """An older server accepts an adapter for Qwen3.5, and then scores without it."""
        import openai

        address = str(self.client.base_url.join("../version"))
        try:
            reply: Any = self.client.get(address, cast_to=object, options={"max_retries": 0})
            version = tuple(map(int, reply["version"].split(".")[:2]))
        except (openai.APIError, LookupError, TypeError, ValueError):
            version = ()
        if version < (0, 36):
            raise UserError(
                f"{self.settings.base_url} does not answer as vLLM 0.36 or later, and older ones "
                "ignore this model's adapter. Upgrade it, or serve `prc-emo export --merge`."
            )

    def _next(self, prompts: list[list[int]], tokens: list[int]) -> list[list[float]]:
        starts = range(0, len(prompts), PROMPTS_A_REQUEST)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            parts = pool.map(
                lambda i: self._ask(prompts[i : i + PROMPTS_A_REQUEST], tokens), starts
            )
            return [row for part in parts for row in part]

    def _ask(self, prompts: list[list[int]], tokens: list[int]) -> list[list[float]]:
        import openai

        address = self.settings.base_url
        try:
            reply: Any = self.client.completions.create(
                model=self.name,
                prompt=prompts,
                max_tokens=1,
                temperature=0,
                logprobs=1,
                extra_body={"logprob_token_ids": tokens, "return_tokens_as_token_ids": True},
            )
            tops = {choice.index: choice.logprobs.top_logprobs[0] for choice in reply.choices}
            return [[tops[i][f"token_id:{t}"] for t in tokens] for i in range(len(prompts))]
        except openai.NotFoundError:
            cause = f'does not serve "{self.name}". `prc-emo export` prints the command that does'
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            cause = f"refused the key in ${self.settings.api_key_env}"
        except openai.APIStatusError as error:
            cause = f"failed: {error.message.replace(self.client.api_key, '***')[:300]}"
        except openai.APIConnectionError:
            cause = "does not answer"
        except (LookupError, AttributeError, TypeError):
            cause = "ignores logprob_token_ids. Scoring needs a vLLM server, 0.32 or later"
        raise UserError(f"{address} {cause}.")

    def close(self) -> None:
        self.client.close()
