"""The request body: a message, the conversation history and the client's interface."""

from dataclasses import field
from typing import Annotated, Literal

from ..kit import Extra, JsonObject, model
from ..kit.internal import JsonNumber
from .content import ContentBlock, InvokeModel
from .message import Message


@model
class InvokeTurn(InvokeModel):
    """One earlier message of the conversation."""

    role: Literal["user", "assistant"]
    content: str | tuple[ContentBlock, ...]


@model
class Viewport(InvokeModel):
    """The size of the area in which the client shows the answer."""

    width: JsonNumber
    height: JsonNumber


@model
class InterfaceContext:
    """The client's screen and device. Keys that Invoke does not define are kept in `extra`."""

    viewport: Viewport
    platform: Literal["web", "mobile", "desktop"]
    device_type: Literal["phone", "tablet", "desktop"]
    orientation: Literal["portrait", "landscape"]
    device_pixel_ratio: JsonNumber | None = None
    touch_primary: bool | None = None
    shell_type: Literal["chat", "fullscreen", "spatial"] | None = None
    color_scheme: Literal["light", "dark"] | None = None
    reduced_motion: bool | None = None
    extra: Annotated[JsonObject, Extra()] = field(default_factory=frozendict)


@model(wire_names="camelCase")
class InvokeRequest(InvokeModel):
    """The body that a client POSTs: a new message, and the turns before it."""

    message: str
    history: tuple[InvokeTurn, ...] | None = None
    interface_context: InterfaceContext | None = None
    request_id: str | None = None


def next_history(request: InvokeRequest, reply: Message) -> tuple[InvokeTurn, ...]:
    """Return the `history` for the next request: that of `request`, its message, then `reply`.

    Raise `TypeError` if `reply` is not a finished `Message`.
    """
    if not isinstance(reply, Message):
        raise TypeError(f"reply: expected a finished Message, got {type(reply).__name__}")
    return (
        *(request.history or ()),
        InvokeTurn(role="user", content=request.message),
        InvokeTurn(role="assistant", content=reply.content),
    )
