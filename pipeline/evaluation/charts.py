"""The report's charts. Each is saved as PDF and SVG, for a paper."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ..training.record import TrainingRecord

# These can be read on white and on a dark page.
BLUE, ORANGE, GREY = "#3f83d1", "#d2700d", "#7b8493"
MOST_LABELS = 30  # in a confusion matrix
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "prc-emo",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "text.parse_math": False,  # a label may have a $ in it
    "font.size": 11,
    "axes.spines.top": False,
    "axes.edgecolor": GREY,
    "savefig.transparent": True,
}


def _saved(figure: Figure, name: Path) -> str:
    """The figure as SVG that can stand in a page."""
    svg, undated = name.with_suffix(".svg"), dict.fromkeys(("Date", "Creator", "Format", "Type"))
    # The PDF's font lacks some scripts. The SVG leaves the font to its reader.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(svg, metadata=undated)
        figure.savefig(name.with_suffix(".pdf"), metadata={"CreationDate": None})
    return "<svg" + svg.read_text(encoding="utf-8").partition("<svg")[2]


@matplotlib.rc_context(STYLE)
def confusion_matrix(name: Path, confusion: Mapping[str, Mapping[str, int]]) -> None:
    if len(confusion) > MOST_LABELS:
        return
    counts = np.array([list(row.values()) for row in confusion.values()])
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    labels = [label[:24] for label in confusion]
    margin = 0.5 + 0.09 * max(map(len, labels))
    side = margin + 0.55 * len(labels) + 0.1
    figure = Figure((side, side))
    figure.subplots_adjust(margin / side, margin / side, 1 - 0.1 / side, 1 - 0.1 / side)
    axes, middles = figure.subplots(), np.arange(len(labels)) + 0.5
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.65 else "black"
        axes.text(column + 0.5, row + 0.5, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(middles, labels, rotation=90)
    axes.set_yticks(middles, labels)
    axes.set(xlabel="predicted", ylabel="gold", ylim=(len(labels), 0))
    axes.spines[:].set_visible(False)
    _saved(figure, name)


def _panel() -> Figure:
    """Narrow enough for a phone and for a paper's column."""
    figure = Figure((5.2, 3.2))
    figure.subplots_adjust(0.14, 0.16, 0.86, 0.84)
    return figure


@matplotlib.rc_context(STYLE)
def learning_curve(name: Path, training: TrainingRecord, buckets: int, metric: str) -> str:
    figure = _panel()
    loss, epochs = figure.subplots(), training.epochs
    dev = loss.twinx()
    loss.plot(
        [e.step for e in training.losses],
        [e.loss for e in training.losses],
        color=BLUE,
        linewidth=1.2,
    )
    dev.plot([e.step for e in epochs], [100 * e.dev_score for e in epochs], "o--", color=ORANGE)
    start = 0
    for epoch in epochs:
        seen = epoch.buckets
        phase = "all data" if seen >= buckets else f"{seen} of {buckets}"
        loss.axvspan(start, epoch.step, color=GREY, alpha=0.05 + 0.08 * (epoch.epoch % 2), lw=0)
        if len(epochs) <= 6:
            title = f"epoch {epoch.epoch}\n{phase}" + "\nsoft targets" * epoch.soft
            middle, place = (start + epoch.step) / 2, loss.get_xaxis_transform()
            loss.text(middle, 1.02, title, ha="center", va="bottom", size=8, transform=place)
        start = epoch.step
    loss.set(xlabel="step", xlim=(0, start * 1.01))
    loss.set_ylabel("training loss", color=BLUE)
    title = "agreement with the teacher" if training.dev_is_taught else f"{metric} on dev"
    dev.set_ylabel(title, color=ORANGE)
    dev.margins(y=0.25)
    return _saved(figure, name)


@matplotlib.rc_context(STYLE)
def difficulty_histogram(name: Path, by_bucket: Mapping[int, Sequence[float]]) -> str:
    figure = _panel()
    axes, buckets = figure.subplots(), sorted(by_bucket)
    shades = matplotlib.colormaps["Blues"]
    axes.hist(
        [list(by_bucket[bucket]) for bucket in buckets],
        bins=30,
        stacked=True,
        histtype="stepfilled",
        color=[shades(0.25 + 0.45 * bucket / len(buckets)) for bucket in buckets],
        label=[f"bucket {bucket}" for bucket in buckets],
    )
    axes.set(xlabel="difficulty", ylabel="training dialogues")
    axes.spines["right"].set_visible(False)
    if len(buckets) > 1:
        axes.legend(frameon=False, ncols=1 + len(buckets) // 6)
    return _saved(figure, name)
