# Each line lists names for one emotion. A demonstration's label becomes whichever of its line's
# names the recipe's label set has. An entry whose label has no counterpart is left out.
# The names of neutral are in pipeline/data/dialogue.py.
- [joy, joyful, happy, happiness]
- [sadness, sad]
- [anger, angry, mad]
- [fear, scared, fearful, afraid]
- [surprise, surprised]
- [disgust, disgusted]
- [excited, excitement]
- [frustrated, frustration]
