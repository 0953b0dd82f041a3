"""The base class of each part of a recipe."""

from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict


def unset(value: object) -> bool:
    """For `exclude_if`: a key that is off stays out of fingerprints, so stored runs stay fresh."""
    return not value


class Section(BaseModel):
    """Typed, frozen settings that refuse unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    # Keys that change how the work is done but not its result, so they make nothing stale.
    operational: ClassVar[set[str]] = set()

    def fingerprint_values(self) -> dict[str, Any]:
        """The values that a stage's fingerprint covers."""
        return self.model_dump(mode="json", exclude=self.operational)

    def changed_from(self, other: Self, operational: bool = True) -> list[str]:
        """The dotted keys whose values differ."""
        keys: list[str] = []
        for name, value in self:
            theirs = getattr(other, name)
            if isinstance(value, Section) and theirs is not None:
                keys += (f"{name}.{key}" for key in value.changed_from(theirs, operational))
            elif value != theirs and (operational or name not in self.operational):
                keys.append(name)
        return keys
