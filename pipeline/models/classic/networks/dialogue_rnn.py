"""DialogueRNN (Majumder et al., AAAI 2019), in both directions and with attention."""

import torch
from torch import Tensor, nn

from ..settings import ClassicSettings
from .attention import recall
from .both_ways import BothWays


class DialogueRNN(BothWays):
    def __init__(self, settings: ClassicSettings) -> None:
        super().__init__(_Direction, settings)


class _Direction(nn.Module):
    """A global state, a state for each party, and an emotion state. A listener's stays as it is."""

    def __init__(self, settings: ClassicSettings) -> None:
        super().__init__()
        width = settings.width
        self.global_cell = nn.GRUCell(2 * width, width)
        self.party_cell = nn.GRUCell(2 * width, width)
        self.emotion = nn.GRU(width, width, batch_first=True)
        self.match = nn.Linear(width, width, bias=False)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, utterances: Tensor, speakers: Tensor) -> Tensor:
        count, _, width = utterances.shape
        rows = torch.arange(count, device=speakers.device)
        parties = utterances.new_zeros(count, int(speakers.max()) + 1, width)
        state, history = utterances.new_zeros(count, width), utterances.new_zeros(count, 0, width)
        spoken = []
        for utterance, query, speaker in zip(
            utterances.unbind(1), self.match(utterances).unbind(1), speakers.unbind(1), strict=True
        ):
            party = parties[rows, speaker]
            context = recall(query, history)
            state = self.global_cell(torch.cat([utterance, party], 1), state)
            party = self.party_cell(torch.cat([utterance, context], 1), party)
            history = torch.cat([history, state[:, None]], 1)
            parties = parties.index_put((rows, speaker), party)
            spoken.append(party)
        emotions: Tensor = self.emotion(self.dropout(torch.stack(spoken, 1)))[0]
        return emotions
