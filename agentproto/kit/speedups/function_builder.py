"""Builds the source of one function, and compiles it."""

import linecache
import re
import weakref
from collections.abc import Callable
from itertools import count
from json.encoder import encode_basestring
from math import inf
from types import NoneType
from typing import Any, Final

from ..builder import JSON_VALIDATOR
from ..json_encoding import count_utf8_bytes, encode_json, encode_number, move_index_keys_first
from ..markers import PLAIN_LINE
from ..validators.base import Validator
from ..validators.containers import MappingValidator
from ..validators.models import ModelValidator
from ..validators.scalars import StringValidator
from ..values import MISSING
from .runtime import (
    Fallback,
    OverBudget,
    add_model_size,
    freeze_json,
    interpret,
    interpret_tolerantly,
)

type Operation = Callable[..., Any]

MAX_INLINE_LINE_COUNT: Final = 400  # Past this, a nested value gets a function of its own.
_MAX_ID_LENGTH: Final = 512

# Generated code refers to each of these by its name with a leading underscore.
_HELPERS: Final[tuple[Any, ...]] = (
    type, len, max, str, int, float, bool, dict, list, tuple, frozendict, NoneType, Exception,
    Fallback, OverBudget, add_model_size, count_utf8_bytes, encode_json, encode_number,
    freeze_json, interpret, interpret_tolerantly, move_index_keys_first,
)  # fmt: skip
_GLOBALS: Final = {
    **{f"_{helper.__name__}": helper for helper in _HELPERS},
    "_encode_string": encode_basestring,
    "_new": object.__new__,
    "_MISSING": MISSING,
    "__name__": __name__,
}
_file_numbers: Final = count()


def get_compiled(compiler: Operation, validator: Validator, *options: object) -> Any:
    """Return `compiler(validator, *options)`, cached on `validator`."""
    key = (compiler, options)
    if key not in validator.compiled:
        validator.compiled[key] = compiler(validator, *options)
    return validator.compiled[key]


def register_lazily(
    table: dict[Any, Any], key: object, compiler: Operation, validator: Validator, *options: object
) -> None:
    """Set `table[key]` to a stub that compiles the function, and replaces itself, when called."""

    def compile_and_call(*arguments: object) -> object:
        table[key] = get_compiled(compiler, validator, *options)
        return table[key](*arguments)

    table[key] = compile_and_call


class FunctionBuilder:
    """The source lines of one function, and the globals that they refer to."""

    def __init__(self, name_prefix: str, validator: Validator) -> None:
        subject = validator.cls if isinstance(validator, ModelValidator) else type(validator)
        self._name = f"{name_prefix}_{re.sub('[^A-Za-z0-9]', '_', subject.__name__)}"
        self.root_validator = validator
        self._lines: list[str] = []
        self._indent_level = 1
        self._variable_numbers = count(1)
        self._globals: dict[str, Any] = dict(_GLOBALS)
        self._global_names_by_id: dict[int, str] = {}

    def emit(self, *lines: str) -> None:
        """Append `lines` at the current indentation."""
        self._lines += ["    " * self._indent_level + line for line in lines]

    def make_name(self, stem: str = "v") -> str:
        """Return a new variable name that contains `stem`."""
        return f"_{stem}{next(self._variable_numbers)}"

    def bind(self, value: object) -> str:
        """Return the name of a global that refers to `value`."""
        if id(value) not in self._global_names_by_id:
            stem = re.sub("[^A-Za-z]", "", getattr(value, "__name__", type(value).__name__))
            name = self.make_name(stem)
            self._global_names_by_id[id(value)] = name
            self._globals[name] = value
        return self._global_names_by_id[id(value)]

    def bind_lazily(self, compiler: Operation, validator: Validator, *options: object) -> str:
        """Return the name of a global function that is compiled when it is first called."""
        name = self.make_name("call")
        register_lazily(self._globals, name, compiler, validator, *options)
        return name

    def declare_last_id(self) -> str:
        """Declare a mutable global for the last id that a field had, and return its name."""
        name = self.make_name("last")
        self._globals[name] = None
        self.emit(f"global {name}")
        return name

    def compile(self, parameters: str, fallback: Operation) -> Operation:
        """Compile the function, or return `fallback` if the runtime forbids new code."""
        source = "\n".join([f"def {self._name}({parameters}):", *self._lines, ""])
        filename = f"<speed-up {next(_file_numbers)}: {self._name}>"
        try:
            exec(compile(source, filename, "exec"), self._globals)
            function: Operation = self._globals[self._name]
            finalizer = weakref.finalize(function, linecache.cache.pop, filename, None)
        except SyntaxError:
            raise
        except Exception:
            return fallback
        finalizer.atexit = False  # type: ignore[misc, unused-ignore]
        # Let tracebacks and `inspect.getsource` show the source for as long as the function exists.
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        return function


def is_id(validator: Validator) -> bool:
    """Return whether `validator` is for a short identifier, which many values share."""
    return (
        isinstance(validator, StringValidator)
        and list(validator.formats) == [PLAIN_LINE]
        and validator.max_length <= _MAX_ID_LENGTH
    )


def is_free_form(validator: Validator) -> bool:
    """Return whether `validator` is for `JsonValue` or `JsonObject`."""
    if not isinstance(validator, MappingValidator):
        return validator is JSON_VALIDATOR
    key = validator.key_validator
    return (
        validator.value_validator is JSON_VALIDATOR
        and isinstance(key, StringValidator)
        and not (key.min_length or key.formats or key.strip_characters)
        and key.max_length == inf
    )
