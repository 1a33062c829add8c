"""The entry point to the speed-ups. An operation is interpreted until compiling it pays off."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from types import TracebackType
from typing import Any

from .issues import DeclarationError
from .validators.base import Validator

type Operation = Callable[..., Any]

WARM_UP_VALUE_COUNT = 400  # Compiling costs about as much as interpreting this many values.


def install_operation(owner: object, name: str, validator: Validator, fallback: Operation) -> None:
    """Set `owner.name` to a function that calls `fallback` until it is hot, and then compiles."""
    value_count = 0

    def warm_up(*arguments: object, **keywords: object) -> Any:
        nonlocal value_count
        value_count += _count_values([*arguments, *keywords.values()])
        if value_count < WARM_UP_VALUE_COUNT:
            return fallback(*arguments, **keywords)
        if name not in validator.compiled:
            value_count = 0  # Compiling evaluates annotations, which may call this operation.
            with suppress(DeclarationError):  # `fallback` raises it, as on the earlier calls.
                validator.compiled[name] = _compile_operation(name, validator, fallback)
        if name not in validator.compiled:
            return fallback(*arguments, **keywords)
        setattr(owner, name, validator.compiled[name])
        return validator.compiled[name](*arguments, **keywords)

    warm_up.__name__ = name
    setattr(owner, name, warm_up)


def _count_values(values: list[Any]) -> int:
    """Count `values` and their nested values, up to `WARM_UP_VALUE_COUNT`."""
    for value in values:  # The list grows during the iteration.
        if type(value) in (dict, frozendict):
            nested_values = value.values()
        elif type(value) in (list, tuple):
            nested_values = value
        elif fields := getattr(type(value), "__dataclass_fields__", None):
            nested_values = [getattr(value, name, None) for name in fields]
        else:
            continue
        values += islice(nested_values, max(WARM_UP_VALUE_COUNT - len(values), 0))
    return len(values)


def _compile_operation(name: str, validator: Validator, fallback: Operation) -> Operation:
    """Compile the operation `name`, or return `fallback` if the speed-ups are unavailable.

    An error in the source of the speed-ups propagates, so that a broken copy is noticed.
    """
    try:
        from .speedups import COMPILERS  # type: ignore[import-not-found, unused-ignore]
    except SyntaxError:
        raise
    except Exception as error:
        if _has_speedups_frame(error.__traceback__):
            raise
        # None of the package's code ran: this copy lacks it, or the runtime forbids new code.
        return fallback
    compiled: Operation = COMPILERS[name](validator, fallback)
    return compiled


def _has_speedups_frame(traceback: TracebackType | None) -> bool:
    while traceback:
        if traceback.tb_frame.f_globals.get("__name__") == f"{__package__}.speedups":
            return True
        traceback = traceback.tb_next
    return False
