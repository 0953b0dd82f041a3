"""The valence-arousal wheel, and the similarity of two labels on it."""

from collections.abc import Mapping
from math import cos, radians

from ..data.dialogue import LabelSet
from ..data.emotions import NEUTRAL, synonyms

# Degrees from pure positive valence, as in PRC-Emo. Neutral is the centre and has no angle.
_PLACES = {
    9: "pleasure",
    27: "joy",
    45: "pride elation powerful",
    63: "excited",
    81: "surprise interest",
    99: "anger irritation",
    117: "hate",
    135: "contempt",
    153: "disgust",
    171: "fear",
    189: "disappointment frustration",
    207: "shame",
    225: "regret",
    243: "guilt",
    261: "sadness",
    279: "compassion",
    297: "relief",
    315: "admiration",
    333: "love",
    351: "contentment peaceful",
}
ANGLES: dict[str, float | None] = dict.fromkeys(NEUTRAL)
ANGLES |= {n: angle for angle, names in _PLACES.items() for n in synonyms(tuple(names.split()))}


class Wheel:
    """A label set on the wheel. `placed` gives a label an angle, or another emotion's place."""

    def __init__(self, labels: LabelSet, placed: Mapping[str, float | str]) -> None:
        self.labels = labels
        self.angles = ANGLES | {
            label: ANGLES[place] if isinstance(place, str) else place
            for label, place in placed.items()
        }
        self.unplaced = [label for label in labels if label not in self.angles]

    def similarity(self, first: str, second: str) -> float | None:
        """HCL's Equation 2, or None if a label is not on the wheel."""
        if first == second:
            return 1.0
        if first not in self.angles or second not in self.angles:
            return None
        a, b = self.angles[first], self.angles[second]
        if a is None or b is None:
            return 1 / len(self.labels)
        if cos(radians(a)) * cos(radians(b)) < 0:
            return 0.0
        return max(cos(radians(a - b)), 0.0)
