"""COSMIC (Ghosal et al., Findings of EMNLP 2020), in both directions and with attention."""

import torch
from torch import Tensor, nn

from ..settings import ClassicSettings
from .attention import recall
from .both_ways import BothWays


class Cosmic(BothWays):
    def __init__(self, settings: ClassicSettings) -> None:
        super().__init__(_Direction, settings)


class _Direction(nn.Module):
    """A context and an emotion state, and each party's internal, external and intent state."""

    def __init__(self, settings: ClassicSettings) -> None:
        super().__init__()
        width = settings.width
        self.context_cell = nn.GRUCell(3 * width, width)
        self.internal_cell = nn.GRUCell(2 * width, width)
        self.external_cell = nn.GRUCell(3 * width, width)
        self.intent_cell = nn.GRUCell(2 * width, width)
        self.listener_internal_cell = nn.GRUCell(2 * width, width)
        self.listener_external_cell = nn.GRUCell(3 * width, width)
        self.emotion = nn.GRU(4 * width, width, batch_first=True)
        self.match = nn.Linear(width, width, bias=False)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, turns: Tensor, speakers: Tensor) -> Tensor:
        """A turn is the utterance's vector, followed by one for each field of its commonsense."""
        count, width = len(turns), self.match.in_features
        rows = torch.arange(count, device=speakers.device)
        internals = externals = intents = turns.new_zeros(count, int(speakers.max()) + 1, width)
        context, history = turns.new_zeros(count, width), turns.new_zeros(count, 0, width)
        spoken = []
        for turn, speaker in zip(turns.unbind(1), speakers.unbind(1), strict=True):
            said, aim, effect, reaction, others_effect, others_reaction = turn.split(width, 1)
            place = rows, speaker
            internal, external = internals[place], externals[place]
            earlier = recall(self.match(said), history)
            context = _step(self.context_cell, context, said, internal, external)
            history = torch.cat([history, context[:, None]], 1)
            internal = _step(self.internal_cell, internal, effect, earlier)
            external = _step(self.external_cell, external, said, reaction, earlier)
            intent = _step(self.intent_cell, intents[place], aim, internal)
            # Every party is updated as a listener, and then the speaker's own states replace that.
            internals = _step(self.listener_internal_cell, internals, others_effect, internal)
            externals = _step(
                self.listener_external_cell, externals, said, others_reaction, external
            )
            internals = internals.index_put(place, internal)
            externals = externals.index_put(place, external)
            intents = intents.index_put(place, intent)
            spoken.append(torch.cat([said, internal, external, intent], 1))
        emotions: Tensor = self.emotion(self.dropout(torch.stack(spoken, 1)))[0]
        return emotions


def _step(cell: nn.GRUCell, states: Tensor, *inputs: Tensor) -> Tensor:
    """Advance one state for each dialogue, or one for each of its parties, on the same inputs."""
    flat = states.flatten(0, -2)
    joined = torch.cat(inputs, 1).repeat_interleave(len(flat) // len(states), 0)
    advanced: Tensor = cell(joined, flat)
    return advanced.view_as(states)
