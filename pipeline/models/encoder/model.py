"""An encoder over a window, with a linear head. A turn's logits are the mean of its tokens'."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ...core.errors import UserError
from ...llm.encoders import load_encoder
from ...llm.hub import fetching
from ...llm.loading import load_tokenizer
from .manifest import ENCODER, HEAD
from .passes import PADDING, Matrix, passes
from .settings import ContextSettings
from .windows import Window, Windows

# The head starts from nothing. Under Adam this makes it learn so many times as fast as the rest.
HEAD_GAIN = 12


class ContextEncoder(nn.Module):
    def __init__(
        self, name: str, revision: str | None, settings: ContextSettings, labels: int
    ) -> None:
        super().__init__()
        self.settings, self.tokenizer = settings, load_tokenizer(name, revision)
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise UserError(f"{name} has no tokenizer.json, which the context encoder needs.")
        self.windows = Windows(self.tokenizer.backend_tokenizer.to_str(), settings)
        self.encoder: Any = load_encoder(name, revision, torch.float32)
        self.head = nn.Linear(self.encoder.config.hidden_size, labels, device=self.encoder.device)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)
        self.head.register_buffer("mean", torch.zeros_like(self.head.weight[0]))

    @classmethod
    def load(cls, folder: Path, settings: ContextSettings, labels: int) -> Self:
        model = cls(str(folder / ENCODER), None, settings, labels)
        with fetching(str(folder)):
            model.head.load_state_dict(load_file(folder / HEAD))
        return model

    def save(self, folder: Path) -> None:
        self.encoder.save_pretrained(folder / ENCODER)
        self.tokenizer.save_pretrained(folder / ENCODER)
        save_file(self.head.state_dict(), folder / HEAD)

    def train(self, mode: bool = True) -> Self:
        """The encoder trains without dropout, whose random draws are slow on a CPU."""
        return super().train(False)

    def forward(self, input_ids: Tensor, turns: Tensor) -> Tensor:
        """Trainer wraps this in mixed precision."""
        return self._logits(input_ids, turns)

    def log_probabilities(self, windows: Sequence[Window]) -> Tensor:
        """For training: a row for each target of each window."""
        rows, places = [], []
        for batch in passes(windows):
            logits = self(*self._tensors(batch.input_ids, batch.turns)).flatten(0, 1).float()
            rows.append(torch.from_numpy(batch.pooling).to(logits) @ logits)
            places += batch.places
        return torch.cat(rows).log_softmax(1)[np.argsort(places).tolist()]

    @torch.no_grad()
    def network(self, input_ids: Matrix, turns: Matrix) -> NDArray[np.float32]:
        """For scoring. It is in float32, so that neither padding nor batching shows."""
        return self._logits(*self._tensors(input_ids, turns)).numpy(force=True)

    @torch.no_grad()
    def centre(self, windows: Sequence[Window]) -> None:
        """An encoder's states share a large offset, which would swamp the head's first steps."""
        inputs = (self._tensors(batch.input_ids, batch.turns) for batch in passes(windows))
        states = [self._states(ids, turns)[turns != PADDING] for ids, turns in inputs]
        self.head.mean = torch.cat(states).mean(0)

    @torch.no_grad()
    def require_masking(self) -> None:
        """Refuse an encoder that cannot take a whole window, or that our mask does not bind."""
        name, most = self.encoder.name_or_path, self.tokenizer.model_max_length
        most = min(most, getattr(self.encoder.config, "max_position_embeddings", most))
        if self.settings.window > most:
            raise UserError(f"{name} reads at most {most} tokens. Lower encoder.window.")
        if self.settings.later_turns:
            return
        first, second = self.windows.encode(["I see it now", "What do you mean?"])
        [batch] = passes([Window(turns, [0], [False]) for turns in ([first], [first, second])])
        advice = "Choose an encoder such as RoBERTa, or set encoder.later_turns=true."
        try:
            states = self._states(*self._tensors(batch.input_ids, batch.turns))
        except (RuntimeError, ValueError) as error:
            raise UserError(f"{name} takes no mask for each token: {error}. {advice}") from error
        alone, followed = states[:, : len(first)]
        if not (alone - followed).norm() <= 1e-3 * alone.norm():
            raise UserError(f"{name} cannot be kept from reading later turns. {advice}")

    def _tensors(self, *arrays: Matrix) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.encoder.device) for array in arrays]

    def _logits(self, input_ids: Tensor, turns: Tensor) -> Tensor:
        logits: Tensor = HEAD_GAIN * self.head(self._states(input_ids, turns) - self.head.mean)
        return logits

    def _states(self, input_ids: Tensor, turns: Tensor) -> Any:
        padded = input_ids.masked_fill(turns == PADDING, self.encoder.config.pad_token_id or 0)
        return self.encoder(input_ids=padded, attention_mask=self._mask(turns)).last_hidden_state

    def _mask(self, turns: Tensor) -> Any:
        """A token sees its own turn and the earlier ones."""
        if self.settings.later_turns:
            return (turns != PADDING).long()
        order = turns.masked_fill(turns == PADDING, turns.shape[1])
        visible = order[:, None, None, :] <= order[:, None, :, None]

        def additive(visible: Tensor) -> Tensor:
            return torch.where(visible, 0.0, -torch.inf)

        # ModernBERT's local layers have a mask of their own.
        if "sliding_attention" not in (getattr(self.encoder.config, "layer_types", None) or ()):
            return additive(visible)
        places = torch.arange(turns.shape[1], device=turns.device)
        near = (places - places[:, None]).abs() <= self.encoder.config.sliding_window
        return {"full_attention": additive(visible), "sliding_attention": additive(visible & near)}
