"""A recurrent network that reads a dialogue in both directions, and then attends over it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..settings import ClassicSettings
from .attention import DialogueAttention


class BothWays(nn.Module):
    def __init__(
        self, direction: Callable[[ClassicSettings], nn.Module], settings: ClassicSettings
    ) -> None:
        super().__init__()
        self.onward, self.reverse = direction(settings), direction(settings)
        self.attention = DialogueAttention(2 * settings.width)
        self.width = 4 * settings.width

    def forward(self, utterances: Tensor, speakers: Tensor, lengths: Tensor) -> Tensor:
        count, turns = speakers.shape
        rows = torch.arange(count, device=lengths.device)[:, None]
        # Each dialogue back to front, with its padding still at the end.
        flip = rows, (lengths[:, None] - 1 - torch.arange(turns, device=lengths.device)) % turns
        onward = self.onward(utterances, speakers)
        reverse = self.reverse(utterances[flip], speakers[flip])[flip]
        states: Tensor = self.attention(torch.cat([onward, reverse], 2), lengths)
        return states
