"""The names that mean the same emotion. The bank, the wheel and scoring all use this one list."""

from .dialogue import LabelSet
from .text import clean_label

NEUTRAL = (
    """neutral, no emotion, no_emotion, neutre, neutro, neutra, neutrale, neutraal, neutralny,
neutralna, neutralne, neutralno, neutrální, neutrálny, neutru, neutraali, nøytral, semleges, nötr,
netral, trung tính, trung lập, нейтрально, нейтральный, нейтральная, нейтральное, нейтральний,
неутрално, ουδέτερο, محايد, خنثی, ניטרלי, तटस्थ, เป็นกลาง, 中性, 中立, 중립, ニュートラル
""".strip()
    .replace("\n", " ")
    .split(", ")
)
_OTHERS = """joy joyful happy happiness, sadness sad, anger angry mad, fear scared fearful afraid,
surprise surprised, disgust disgusted, excited excitement, frustrated frustration, pride proud,
irritation irritated, disappointment disappointed, shame ashamed, guilt guilty, relief relieved,
contentment content"""
SYNONYMS = [NEUTRAL, *map(str.split, _OTHERS.split(","))]


def synonyms(labels: LabelSet) -> dict[str, str]:
    """From each name of one of these labels to that label."""
    found = {n: label for names in SYNONYMS for label in labels if label in names for n in names}
    return found | {name: label for label in labels for name in (clean_label(label), label)}


_COLOURS = {
    "neutral": "#a3abb5",
    "joy": "#e9b300",
    "anger": "#d23b32",
    "sadness": "#3572c6",
    "surprise": "#19a7ad",
    "fear": "#8352c4",
    "disgust": "#5b8f2a",
    "excited": "#ee7d1c",
    "frustrated": "#9c5a3c",
}


def colours(labels: LabelSet) -> dict[str, str]:
    """A CSS colour for each label. An emotion has the same one on every page."""
    usual = synonyms(tuple(_COLOURS))
    return {
        label: _COLOURS.get(usual.get(label, ""), f"hsl({320 + place * 137.5} 50% 52%)")
        for place, label in enumerate(labels)
    }
