"""DAG-ERC (Shen et al., ACL 2021). It sees no later turn, and so no padding either."""

import torch
from torch import Tensor, nn

from ..settings import ClassicSettings


class DagErc(nn.Module):
    def __init__(self, settings: ClassicSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Layer(settings.width) for _ in range(settings.layers))
        self.width = (settings.layers + 1) * settings.width

    def forward(self, utterances: Tensor, speakers: Tensor, lengths: Tensor) -> Tensor:
        edges, same = predecessors(speakers), speakers[:, :, None] == speakers[:, None]
        barred = utterances.new_zeros(edges.shape).masked_fill(~edges, -torch.inf)
        relations = torch.stack([same, ~same], 2).to(utterances.dtype)
        states = [utterances]
        for layer in self.layers:
            states.append(layer(states[-1], barred, relations))
        return torch.cat(states, 2)


def predecessors(speakers: Tensor) -> Tensor:
    """[dialogues, i, j]: j is before i, and no earlier than the last turn of i's speaker."""
    turns = torch.arange(speakers.shape[1], device=speakers.device)
    before = turns < turns[:, None]
    own = before & (speakers[:, :, None] == speakers[:, None])
    return before & (turns >= (own * turns).amax(2, keepdim=True))


class _Layer(nn.Module):
    """Turn by turn, each gathering from its predecessors' states in this same layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # The paper's score adds a term for the turn itself, which the softmax cancels.
        self.score = nn.Linear(width, 1, bias=False)
        self.by_relation = nn.Linear(2 * width, width, bias=False)
        self.nodal, self.contextual = nn.GRUCell(width, width), nn.GRUCell(width, width)

    def forward(self, below: Tensor, barred: Tensor, relations: Tensor) -> Tensor:
        count, _, width = below.shape
        states = below.new_zeros(count, 0, width)
        for turn, node in enumerate(below.unbind(1)):
            weights = (self.score(states).mT + barred[:, turn, None, :turn]).softmax(2)
            gathered = (weights * relations[:, turn, :, :turn]) @ states
            message = self.by_relation(gathered.flatten(1))
            state = self.nodal(node, message) + self.contextual(message, node)
            states = torch.cat([states, state[:, None]], 1)
        return states
