"""The valence-arousal wheel, and the similarity of two labels on it."""

from collections.abc import Mapping
from math import cos, radians

from ..data.dialogue import NEUTRAL, LabelSet

# Degrees from pure positive valence, as in PRC-Emo. Neutral is the centre and has no angle.
_PLACES = {
    9: "pleasure",
    27: "happy happiness joy joyful",
    45: "pride proud elation powerful",
    63: "excited excitement",
    81: "surprise surprised interest",
    99: "anger angry mad irritation irritated",
    117: "hate",
    135: "contempt",
    153: "disgust disgusted",
    171: "fear fearful scared afraid",
    189: "disappointment disappointed frustrated frustration",
    207: "shame ashamed",
    225: "regret",
    243: "guilt guilty",
    261: "sad sadness",
    279: "compassion",
    297: "relief relieved",
    315: "admiration",
    333: "love",
    351: "contentment content peaceful",
}
ANGLES: dict[str, float | None] = dict.fromkeys(NEUTRAL)
ANGLES |= {name: angle for angle, names in _PLACES.items() for name in names.split()}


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
