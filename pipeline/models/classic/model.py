"""What the networks share: scaled features in, a classifier on top, and the saved weights."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ...core.hardware import this_machine
from ...knowledge.kinds import COMMONSENSE
from ...llm.hub import fetching
from ...llm.log_probs import LogProbs, finite
from .manifest import NETWORK, ClassicManifest
from .networks.cosmic import Cosmic
from .networks.dag_erc import DagErc
from .networks.dialogue_gcn import DialogueGCN
from .networks.dialogue_rnn import DialogueRNN
from .networks.todkat import LabelDecoder, Todkat
from .settings import ClassicSettings
from .windows import Window

TURNS_PER_PASS = 2048  # with padding
NETWORKS = {
    "dialogue-rnn": DialogueRNN,
    "dialogue-gcn": DialogueGCN,
    "dag-erc": DagErc,
    "cosmic": Cosmic,
    "todkat": Todkat,
}


def _entry(features: int, settings: ClassicSettings) -> nn.Module:
    layers = nn.Dropout(settings.dropout), nn.Linear(features, settings.width), nn.ReLU()
    return nn.Sequential(*layers)


class ClassicModel(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, settings: ClassicSettings, features: int, labels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.vectors = 1 + len(COMMONSENSE.fields) * settings.takes_commonsense  # of each turn
        self.entry = _entry(features // self.vectors, settings)
        if settings.takes_commonsense:
            self.phrase_entry = _entry(features // self.vectors, settings)
        network = NETWORKS[str(settings.network)](settings)
        self.network = network
        self.classifier = nn.Sequential(
            nn.Dropout(settings.dropout),
            nn.Linear(int(network.width), settings.width),  # type: ignore[arg-type]
            nn.ReLU(),
            nn.Linear(settings.width, labels),
        )
        self.decoder = LabelDecoder(settings.width, labels) if isinstance(network, Todkat) else None

    @classmethod
    def load(cls, folder: Path, manifest: ClassicManifest) -> "ClassicModel":
        with fetching(str(folder)):
            weights = load_file(folder / NETWORK)
        model = cls(manifest.classic, len(weights["mean"]), len(manifest.labels))
        model.load_state_dict(weights)
        return model.to(this_machine().device)

    def standardise(self, features: Tensor) -> None:
        """An encoder's vectors share a large offset, and a few of their dimensions are huge."""
        self.mean, self.spread = features.mean(0), features.std(0, correction=0).clamp(min=1e-3)

    def forward(self, windows: Sequence[Window]) -> Tensor:
        """The log-probability of each label, with a row for each target of each window."""
        device, sizes = self.mean.device, [len(window.speakers) for window in windows]
        features = torch.cat([window.features for window in windows]).to(device)
        vectors = ((features - self.mean) / self.spread).unflatten(1, (self.vectors, -1))
        turns = self.entry(vectors[:, 0])
        if self.vectors > 1:
            turns = torch.cat([turns, self.phrase_entry(vectors[:, 1:]).flatten(1)], 1)
        speakers = [torch.tensor(window.speakers) for window in windows]
        states = self.network(
            pad_sequence(list(turns.split(sizes)), batch_first=True),
            pad_sequence(speakers, batch_first=True).to(device),
            torch.tensor(sizes, device=device),
        )
        if self.decoder:
            states = self.decoder(states, self.classifier[1:])  # without its dropout
        rows = [row for row, window in enumerate(windows) for _ in window.targets]
        logits: Tensor = self.classifier(states[rows, [t for s in windows for t in s.targets]])
        return logits.log_softmax(1)

    @property
    def own_loss(self) -> Tensor | float:
        """What the network adds to the labels' loss, for the last forward pass."""
        return getattr(self.network, "own_loss", 0.0)

    @torch.no_grad()
    def scores(self, windows: Sequence[Window]) -> LogProbs:
        """Score any number of windows, in passes that each hold windows of similar length."""
        self.eval()
        rows: dict[int, Tensor] = {}
        order = sorted(range(len(windows)), key=lambda index: len(windows[index].speakers))
        for bits, alike in groupby(order, lambda index: len(windows[index].speakers).bit_length()):
            for batch in torch.tensor(list(alike)).split(TURNS_PER_PASS >> bits):
                chosen = [windows[index] for index in batch]
                parts = self(chosen).split([len(window.targets) for window in chosen])
                rows |= zip(batch.tolist(), parts, strict=True)
        return finite(torch.cat([rows[i] for i in range(len(windows))]).double().cpu().numpy())
