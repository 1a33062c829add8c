"""A session's settings: what the agent offers, what the caller chose, and what is yet to apply."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Final

from ..foundation import AGENT_PROTOCOL_COLLECTION_MAX_LENGTH
from ..kit import JsonObject
from ..kit.internal import quote_name
from .calls import ArgumentError
from .driver_options import Settings

_MAX_CAPABILITY_ID_LENGTH: Final = 100


class Configuration:
    """Keeps the caller's settings, so that every new process gets them too."""

    def __init__(self, initial_settings: Settings) -> None:
        self._choices: Mapping[str, Sequence[str]] | None = None  # Until the agent has listed them.
        self._accepted_settings = dict(initial_settings)
        self._pending_settings: dict[str, str] = {}

    @property
    def has_pending_settings(self) -> bool:
        """Whether the current process lacks some of the caller's settings."""
        return bool(self._pending_settings)

    @property
    def settings(self) -> Settings:
        """All of the caller's settings, whether applied or not."""
        return self._accepted_settings | self._pending_settings

    def set_choices(self, choices: Mapping[str, Sequence[str]]) -> None:
        """Record the values that the agent offers for each key."""
        self._choices = choices
        # With one spelling for each key, a later value always replaces an earlier one.
        self._accepted_settings = _normalize_keys(self._accepted_settings, choices)
        self._pending_settings = _normalize_keys(self._pending_settings, choices)

    def resolve(self, key: str, value: str) -> tuple[str, str]:
        """Return `key` and `value` as the agent spells them, or raise `ArgumentError`."""
        choices = self._choices or {}
        agent_key = _find_name(key, choices)
        path = get_setting_path(key)
        if agent_key is None:
            message = f"the agent has no such setting; it offers: {_format_names(choices)}"
            raise ArgumentError(message, path)
        offered_values = choices[agent_key]
        agent_value = _find_name(value, offered_values)
        # The agent itself judges any model, and the value of a key whose values it does not list.
        if agent_value is None and offered_values and agent_key != "model":
            message = f"the agent has no such value; it offers: {_format_names(offered_values)}"
            raise ArgumentError(message, path)
        return agent_key, agent_value or value

    def request(self, settings: Settings) -> None:
        """Add `settings` to those that are pending. Raise `ArgumentError` if one is not offered."""
        if self._choices is not None:
            settings = dict(self.resolve(key, value) for key, value in settings.items())
        self._pending_settings |= settings

    def mark_all_pending(self) -> None:
        """Record that a new process has none of the settings."""
        self._pending_settings = dict(self.settings)

    def get_next_pending(self) -> tuple[str, str]:
        """Return a pending setting: the model first, as other choices depend on it.

        It stays pending until the agent replies, because the process may end first.
        """
        key = "model" if "model" in self._pending_settings else next(iter(self._pending_settings))
        return key, self._pending_settings[key]

    def accept(self, key: str, value: str) -> None:
        """Record that the agent has applied the pending setting that has `key` and `value`."""
        if self._pending_settings.get(key) == value:  # Otherwise the caller has changed it since.
            del self._pending_settings[key]
        self._accepted_settings[key] = value

    def discard_pending(self) -> None:
        """Discard the pending settings, one of which the agent has rejected."""
        self._pending_settings.clear()

    def build_capability(self) -> JsonObject:
        """Return V6's `capabilities.configuration`."""
        fields = {
            to_capability_id(key): sorted(
                set(map(to_capability_id, values[:AGENT_PROTOCOL_COLLECTION_MAX_LENGTH]))
            )
            for key, values in (self._choices or {}).items()
            if values
        }
        if not fields:
            return {"kind": "managed"}
        keys = sorted(list(fields)[:AGENT_PROTOCOL_COLLECTION_MAX_LENGTH])
        return {
            "kind": "selectable",
            "fields": [{"key": key, "optionIds": fields[key]} for key in keys],
        }


def get_setting_path(key: str) -> tuple[str, ...]:
    """Return the path of an issue about the setting `key`. A mode has an argument of its own."""
    return ("mode",) if key == "mode" else ("configuration", key)


def to_capability_id(name: str) -> str:
    """Convert an agent's `name` for a key or a value to V6's lowercase form.

    For example, `acceptEdits` becomes `accept-edits`, and `openai/gpt-5` becomes `openai:gpt-5`.
    """
    hyphenated = re.sub("(?<=[a-z])(?=[A-Z])", "-", name).lower().replace("/", ":")
    identifier = re.sub("[^a-z0-9._:-]", "-", hyphenated)
    if not re.match("[a-z]", identifier):
        identifier = f"v{identifier}"
    return identifier[:_MAX_CAPABILITY_ID_LENGTH]


def _find_name(name: str, agent_names: Collection[str]) -> str | None:
    """Return the one of `agent_names` that is `name`, or whose V6 form is."""
    if name in agent_names:
        return name
    return next((each for each in agent_names if to_capability_id(each) == name), None)


def _normalize_keys(settings: Settings, agent_keys: Collection[str]) -> dict[str, str]:
    return {_find_name(key, agent_keys) or key: value for key, value in settings.items()}


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(map(quote_name, names)) or "none"
