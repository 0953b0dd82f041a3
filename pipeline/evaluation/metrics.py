"""Scores of predicted labels against gold ones."""

from collections.abc import Sequence

from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support


def scores(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, float]:
    def f1(average: str, labels: list[str] | None = None) -> float:
        return float(f1_score(gold, predicted, labels=labels, average=average, zero_division=0))

    emotions = sorted({*gold, *predicted} - {"neutral"})
    return {
        "weighted_f1": f1("weighted"),
        "accuracy": float(accuracy_score(gold, predicted)),
        "macro_f1": f1("macro"),
        "micro_f1_without_neutral": f1("micro", emotions) if emotions else 0.0,
    }


def per_class(
    gold: Sequence[str], predicted: Sequence[str], labels: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Figures for the model's labels, and for any gold label that the model does not have."""
    names = [*labels, *sorted(set(gold) - set(labels))]
    columns = precision_recall_fscore_support(gold, predicted, labels=names, zero_division=0)
    return {
        name: {"precision": float(p), "recall": float(r), "f1": float(f), "support": int(n)}
        for name, p, r, f, n in zip(names, *columns, strict=True)
    }
