"""Speed-ups: the only code that generates code. Without it, results are the same but slower.

From a type's validators it generates straight-line functions. Each returns exactly what the
validators would, or falls back to them. A generated function never rejects a value and never
formats a message, and its source comes from declarations only, never from input. For

    @model
    class Step:
        done: bool
        note: str | None = None

the core of the parser is this, where `_Step6` is a mutable subclass of the model:

    def validate_Step(_value, _size=62914560):
        if _type(_value) is _dict:
            _remaining4 = _len(_value) - 1
            _v2 = _value['done']
            if _type(_v2) is not _bool: raise _Fallback
            if _remaining4 and 'note' in _value:
                _remaining4 -= 1
                _v3 = _value['note']
                if _type(_v3) is not _str: raise _Fallback
            else: _v3 = None
            if _remaining4: raise _Fallback
            _value = _new(_Step6)
            _value.done = _v2
            _value.note = _v3
            _value.__class__ = _Step1
        elif _type(_value) is not _Step1: raise _Fallback
        return _value

Every generated name starts with an underscore, which no field name may, so a field called `type`
shadows nothing.

Where a limit applies, `_size` is the sum of the characters kept and `SIZE_PER_VALUE` for each
value. While it is within `BUDGET`, no default limit is exceeded, and the value's text has at most
`6 * _size` bytes.
"""

from collections.abc import Callable
from functools import partial
from typing import Final

from ..validators.base import Validator
from .entry_points import compile_constructor, compile_parser
from .function_builder import Operation, get_compiled
from .serializer_codegen import (
    compile_native_serializer,
    compile_text_serializer,
    compile_validating_serializer,
    compile_wire_serializer,
)

# By operation. Each takes a validator and the interpreted operation, and returns a replacement.
COMPILERS: Final[dict[str, Callable[[Validator, Operation], Operation]]] = {
    "parse": compile_parser,
    "parse_decoded": partial(compile_parser, is_decoded=True),
    "__init__": compile_constructor,
    "validate_and_write": compile_validating_serializer,
    "convert_natively": compile_native_serializer,
    "_kit_write": lambda validator, fallback: get_compiled(compile_text_serializer, validator),
    "_kit_thaw": lambda validator, fallback: get_compiled(compile_wire_serializer, validator),
}
