"""The user's models in fixtures/stored/models-0.2.0. Pickles hold this module's name."""

import enum
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated
from uuid import UUID

from agentproto.kit import Codec, Extra, JsonValue, Null, Range, model


class Colour(enum.Enum):
    RED = "red"


@model
class Page[T]:
    items: tuple[T, ...]


@model(unknown_keys="drop")
class Reading:
    taken_at: datetime
    id: UUID
    whole: float
    large: float
    serial: Annotated[int, Range(0, 2**64)]
    price: Annotated[Decimal, Codec(str, read=Decimal, write=str)]
    scores: Mapping[str, float]
    days: Page[date]
    colour: Colour
    cursor: str | Null | None = None
    rest: Annotated[Mapping[str, JsonValue], Extra()]
