"""The report's charts, as inline SVG. They hold no text of the user's."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ..training.record import TrainingRecord

BLUE, ORANGE, GREY = "#2f6db5", "#d9730d", "#6b7280"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "prc-emo",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.edgecolor": GREY,
}


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return "<svg" + text.getvalue().partition("<svg")[2]


@matplotlib.rc_context(STYLE)
def learning_curve(training: TrainingRecord, buckets: int, metric: str) -> str:
    figure = Figure((9, 3.2), layout="constrained")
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
        phase = "all data" if seen >= buckets else f"{seen} of {buckets} buckets"
        loss.axvspan(start, epoch.step, color=GREY, alpha=0.05 + 0.08 * (epoch.epoch % 2), lw=0)
        if len(epochs) <= 8:
            title = f"epoch {epoch.epoch}\n{phase}" + "\nsoft targets" * epoch.soft
            middle, place = (start + epoch.step) / 2, loss.get_xaxis_transform()
            loss.text(middle, 1.02, title, ha="center", va="bottom", size=9, transform=place)
        start = epoch.step
    loss.set(xlabel="step", xlim=(0, start * 1.01))
    loss.set_ylabel("training loss", color=BLUE)
    dev.set_ylabel(f"{metric} on dev", color=ORANGE)
    dev.margins(y=0.25)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def difficulty_histogram(by_bucket: Mapping[int, Sequence[float]]) -> str:
    figure = Figure((9, 2.6), layout="constrained")
    axes, buckets = figure.subplots(), sorted(by_bucket)
    shades = matplotlib.colormaps["Blues"]
    axes.hist(
        [list(by_bucket[bucket]) for bucket in buckets],
        bins=30,
        stacked=True,
        color=[shades(0.3 + 0.6 * bucket / len(buckets)) for bucket in buckets],
        label=[f"bucket {bucket}" for bucket in buckets],
    )
    axes.set(xlabel="difficulty", ylabel="training dialogues")
    axes.spines["right"].set_visible(False)
    if len(buckets) > 1:
        axes.legend(frameon=False, ncols=1 + len(buckets) // 6)
    return _svg(figure)
