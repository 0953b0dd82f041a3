"""Every model family, and how a recipe or a saved model finds its own."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from ..core.errors import UserError
from .classic.family import ClassicFamily
from .encoder.family import EncoderFamily
from .family import CommonSettings, Family
from .language.family import LanguageFamily
from .manifest import Manifest, stored_values
from .zero_shot.family import ZeroShotFamily

# A recipe gets the first one that it chooses, so the default comes last.
FAMILIES: tuple[Family[Any, Any], ...] = (
    ClassicFamily(),
    EncoderFamily(),
    ZeroShotFamily(),
    LanguageFamily(),
)

if TYPE_CHECKING:
    AllSettings = CommonSettings
else:
    AllSettings = create_model("AllSettings", __base__=tuple(f.settings_type for f in FAMILIES))


def family_of(recipe: CommonSettings) -> Family[Any, Any]:
    return next(family for family in FAMILIES if family.is_chosen(recipe))


def read_model(folder: Path) -> tuple[Family[Any, Any], Manifest]:
    name = stored_values(folder)["family"]
    for family in FAMILIES:
        if family.name == name:
            return family, family.manifest_type.read(folder)
    raise UserError(f'{folder} is a model of the family "{name}", which this prc-emo lacks.')
