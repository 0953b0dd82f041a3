"""An encoder over a window, with a linear head on the mean of each turn's states."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from ...core.errors import UserError
from ...llm.encoders import EncoderTokens, load_encoder
from ...llm.hub import fetching
from ...llm.scoring import LogProbs, finite
from .manifest import ENCODER, HEAD
from .settings import ContextSettings
from .windows import Window, Windows

# The head starts from nothing. Under Adam this makes it learn so many times as fast as the rest.
HEAD_GAIN = 12
TOKENS_PER_PASS = 2048
MOST_PADDING = 0.15  # of a pass
LENGTH_MULTIPLE = 16  # matrix kernels are built and cached by shape
PADDING = -1  # the turn that a padding token belongs to


class ContextEncoder(nn.Module):
    """Its weights and its scores are float32, so that neither padding nor batching shows."""

    def __init__(
        self, name: str, revision: str | None, settings: ContextSettings, labels: int
    ) -> None:
        super().__init__()
        self.settings, self.windows = settings, Windows(EncoderTokens(name, revision), settings)
        self.encoder: Any = load_encoder(name, revision, torch.float32)
        self.head = nn.Linear(self.encoder.config.hidden_size, labels, device=self.encoder.device)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)

    @classmethod
    def load(cls, folder: Path, settings: ContextSettings, labels: int) -> Self:
        model = cls(str(folder / ENCODER), None, settings, labels)
        with fetching(str(folder)):
            model.head.load_state_dict(load_file(folder / HEAD))
        return model

    def save(self, folder: Path) -> None:
        self.encoder.save_pretrained(folder / ENCODER)
        self.windows.tokens.tokenizer.save_pretrained(folder / ENCODER)
        save_file(self.head.state_dict(), folder / HEAD)

    def train(self, mode: bool = True) -> Self:
        """The encoder trains without dropout, whose random draws are slow on a CPU."""
        return super().train(False)

    def forward(self, windows: Sequence[Window]) -> Tensor:
        """For training, where Trainer runs it in mixed precision."""
        return self._log_probabilities(windows)

    @torch.no_grad()
    def scores(self, windows: Sequence[Window]) -> LogProbs:
        return finite(self._log_probabilities(windows).double().cpu().numpy())

    @torch.no_grad()
    def require_masking(self) -> None:
        """Refuse an encoder that cannot take a whole window, or that our mask does not bind."""
        name, most = self.encoder.name_or_path, self.windows.tokens.tokenizer.model_max_length
        most = min(most, getattr(self.encoder.config, "max_position_embeddings", most))
        if self.settings.window > most:
            raise UserError(f"{name} reads at most {most} tokens. Lower encoder.window.")
        if self.settings.later_turns:
            return
        first, second = self.windows.tokens.of(["I see it now", "What do you mean?"])
        advice = "Choose an encoder such as RoBERTa, or set encoder.later_turns=true."
        try:
            alone, followed = (
                self._vectors([Window(turns, [0], [False])])[0]
                for turns in ([first], [first, second])
            )
        except (RuntimeError, ValueError) as error:
            raise UserError(f"{name} takes no mask for each token: {error}. {advice}") from error
        if (alone - followed).norm() > 1e-3 * alone.norm():
            raise UserError(f"{name} cannot be kept from reading later turns. {advice}")

    def _log_probabilities(self, windows: Sequence[Window]) -> Tensor:
        """A row for each target of each window. A pass holds windows of similar length."""
        passes: list[list[int]] = []
        for index in sorted(range(len(windows)), key=lambda index: -len(windows[index])):
            width = len(windows[passes[-1][0]]) if passes else 0
            alike = len(windows[index]) + LENGTH_MULTIPLE >= (1 - MOST_PADDING) * width
            if passes and alike and (len(passes[-1]) + 1) * width <= TOKENS_PER_PASS:
                passes[-1].append(index)
            else:
                passes.append([index])
        vectors: dict[int, Tensor] = {}
        for some in passes:
            vectors |= zip(some, self._vectors([windows[index] for index in some]), strict=True)
        logits: Tensor = self.head(torch.cat([vectors[index] for index in range(len(windows))]))
        return (HEAD_GAIN * logits.float()).log_softmax(1)

    def _vectors(self, windows: Sequence[Window]) -> list[Tensor]:
        """For each window, the mean state of each target."""
        width = min(
            -(-max(map(len, windows)) // LENGTH_MULTIPLE) * LENGTH_MULTIPLE, self.settings.window
        )

        def matrix(rows: list[list[int]], blank: int) -> Tensor:
            rest = (0, width - max(map(len, rows)))
            together = pad_sequence(list(map(torch.tensor, rows)), True, blank)
            return pad(together, rest, value=blank).to(self.encoder.device)

        tokens = [[token for turn in window.turns for token in turn] for window in windows]
        owners = [[n for n, turn in enumerate(window.turns) for _ in turn] for window in windows]
        turns = matrix(owners, PADDING)
        states = self.encoder(
            input_ids=matrix(tokens, self.encoder.config.pad_token_id or 0),
            attention_mask=self._mask(turns),
        ).last_hidden_state
        means = []
        for window, row, owner in zip(windows, states, turns, strict=True):
            members = (owner == owner.new_tensor(window.targets)[:, None]).float()
            means.append(members @ row.float() / members.sum(1, keepdim=True))
        return means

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
