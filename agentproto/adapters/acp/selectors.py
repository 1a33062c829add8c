"""The settings of an ACP session, which has three generations of messages for them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Final, Literal

from ...kit import JsonObject, JsonValue
from ..calls import Call
from ..json_helpers import as_array, as_object, get_text
from .messages import ConfigOption, Result

# The key that every agent shares, for each ACP category.
_KEYS_BY_CATEGORY: Final[dict[str | None, str]] = {
    "mode": "mode",
    "model": "model",
    "thought_level": "effort",
    "collaboration_mode": "collaboration_mode",
}


@dataclass(frozen=True)
class Selector:
    """One setting, with its current value and its choices."""

    method: Literal["session/set_config_option", "session/set_mode", "session/set_model"]
    option_id: str | None
    current_value: str | None
    choices: Sequence[str]

    def build_call(self, session_id: str | None, value: str) -> Call:
        """Return the call that selects `value` in the session `session_id`."""
        params: JsonObject
        match self.method:
            case "session/set_mode":
                params = {"modeId": value}
            case "session/set_model":
                params = {"modelId": value}
            case "session/set_config_option":
                params = {"configId": self.option_id, "value": value}
        return Call(self.method, {"sessionId": session_id, **params})


class SessionSelectors:
    """The selectors in `result`, the reply that opened a session, by key."""

    def __init__(self, result: Result) -> None:
        self._legacy_selectors: dict[str, Selector] = {}
        if modes := as_object(result.modes):
            mode_ids = _collect_texts(as_array(modes.get("availableModes")), "id")
            current_mode = get_text(modes, "currentModeId")
            self._legacy_selectors["mode"] = Selector(
                "session/set_mode", None, current_mode, mode_ids
            )
        if models := result.models:
            model_ids = _collect_texts(as_array(models.available_models), "modelId")
            selector = Selector("session/set_model", None, models.current_model_id, model_ids)
            self._legacy_selectors["model"] = selector
        self._selectors: dict[str, Selector] = {}
        self.set_options(result.config_options)

    @property
    def choices(self) -> dict[str, Sequence[str]]:
        """The choices of each selector."""
        return {key: selector.choices for key, selector in self._selectors.items()}

    @property
    def plan_key(self) -> str:
        """The key of the selector that has plan mode, if the agent has that mode."""
        return "collaboration_mode" if "collaboration_mode" in self._selectors else "mode"

    def get(self, key: str) -> Selector:
        """Return the selector for `key`. It has no choices if the agent lacks it."""
        return self._selectors.get(key) or Selector("session/set_config_option", key, None, ())

    def set_options(self, options: Sequence[ConfigOption]) -> None:
        """Replace the configuration options with `options`, which take precedence over modes."""
        by_id: dict[str, Selector] = {}
        by_category: dict[str, Selector] = {}
        for option in options:
            if option.id and isinstance(option.current_value, str):
                choices = _collect_choices(option)
                selector = Selector(
                    "session/set_config_option", option.id, option.current_value, choices
                )
                by_id.setdefault(option.id, selector)
                if option.category in _KEYS_BY_CATEGORY:  # The first of a category has priority.
                    by_category.setdefault(_KEYS_BY_CATEGORY[option.category], selector)
        self._selectors = self._legacy_selectors | by_id | by_category

    def set_current_value(self, key: str, value: str) -> None:
        """Record that the selector for `key` has `value`, under each of its keys."""
        old_selector = self.get(key)
        new_selector = replace(old_selector, current_value=value)
        for table in (self._selectors, self._legacy_selectors):
            table.update({name: new_selector for name in table if table[name] is old_selector})


def _collect_choices(option: ConfigOption) -> list[str]:
    """Return the values of `option`, which may be in groups."""
    entries = as_array(option.options)
    grouped = [entry for group in entries for entry in as_array(as_object(group).get("options"))]
    return _collect_texts(grouped or entries, "value")


def _collect_texts(entries: Iterable[JsonValue], key: str) -> list[str]:
    return list(filter(None, (get_text(entry, key) for entry in entries)))
