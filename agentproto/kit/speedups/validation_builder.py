"""The state of a generated validation function: its blocks, its depth and its size accounting."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import contextmanager
from typing import Final

from ..screen import Screen
from ..validators.base import Validator
from ..values import MAX_DEPTH
from .function_builder import MAX_INLINE_LINE_COUNT, FunctionBuilder, Operation
from .runtime import BUDGET, SIZE_PER_VALUE

_MAX_INLINE_INDENT_LEVEL: Final = 12  # Past this, a nested value gets a function of its own.


class ValidationBuilder(FunctionBuilder, ABC):
    """Emits statements that replace the raw value in a variable with its validated form.

    If `is_nested`, the function has the parameters `_size` and `_depth` of an enclosing value.
    """

    def __init__(
        self,
        name_prefix: str,
        validator: Validator,
        *,
        is_nested: bool = False,
        caches_ids: bool = True,
    ) -> None:
        super().__init__(name_prefix, validator)
        self.is_nested = is_nested
        self.depth = 0  # Relative to the function's argument.
        self.tracks_size = is_nested or validator.needs_limit_check
        self.caches_ids = caches_ids  # False in an array, where it does not pay, and in a secret.
        self._max_depth = 0
        self._pending_sizes: list[int | str] = []  # What this block has yet to add to `_size`.
        self._enclosing_validators: list[Validator] = []

    @abstractmethod
    def emit_validation(
        self, validator: Validator, variable: str, limits: Screen | None = None
    ) -> None:
        """Emit the validation of `variable` inline. `limits` apply to free-form JSON."""

    @abstractmethod
    def bind_nested_function(self, validator: Validator, limits: Screen | None = None) -> str:
        """Return the name of a separate function that validates a nested value."""

    def emit_child(self, validator: Validator, variable: str, *, caches_ids: bool = False) -> None:
        """Emit the validation of a field or an item, which is one level deeper."""
        self.depth += 1
        self._max_depth = max(self._max_depth, self.depth)
        self.add_size(SIZE_PER_VALUE)
        is_too_large = (
            len(self._lines) > MAX_INLINE_LINE_COUNT
            or self._indent_level > _MAX_INLINE_INDENT_LEVEL
        )
        with self.restrict_id_caching(caches_ids):
            if validator.children and (is_too_large or self.is_inside(validator)):
                self.emit_nested_call(self.bind_nested_function(validator), variable)
            else:
                self.emit_validation(validator, variable)
        self.depth -= 1

    def emit_tolerant_child(
        self, validator: Validator, variable: str, *, caches_ids: bool = False
    ) -> None:
        """Emit `emit_child`, except that `variable` becomes MISSING if it is invalid."""
        raw_value = self.make_name("raw")
        self.emit(f"{raw_value} = {variable}")
        with self.open_block("try:"):
            self.emit_child(validator, variable, caches_ids=caches_ids)
        self.emit("except _OverBudget: raise")
        # Generated code also raises for a valid value that is unusual, so ask the validator.
        with self.open_block("except _Exception:"):
            arguments = f"{self.bind(validator)}, {raw_value}, _size, {self.depth_expression} + 1"
            self.emit(f"{variable}, _size = _interpret_tolerantly({arguments})")
            self.add_size(SIZE_PER_VALUE)

    def emit_requirement(self, condition: str) -> None:
        """Emit a statement that falls back unless `condition` is true."""
        self.emit(f"if not ({condition}): raise _Fallback")

    def emit_nested_call(self, function: str, variable: str, *extra_arguments: str) -> None:
        """Emit a call to `function`, which returns the validated value and the new size."""
        arguments = ", ".join([variable, "_size", self.depth_expression, *extra_arguments])
        self.emit(f"{variable}, _size = {function}({arguments})")

    def emit_interpreter_call(self, validator: Validator, variable: str) -> None:
        """Emit a call to `validator` itself, for a case that has no generated code."""
        arguments = f"{self.bind(validator)}, {variable}, _size, {self.depth_expression}"
        self.emit(f"{variable}, _size = _interpret({arguments})")

    @property
    def depth_expression(self) -> str:
        """The expression for the depth of the current value below the root."""
        return f"_depth + {self.depth}" if self.is_nested else str(self.depth)

    def add_size(self, *terms: int | str) -> None:
        """Count the constants or expressions `terms` toward `_size`, at the end of the block."""
        self._pending_sizes += terms

    def pop_constant_size(self) -> int:
        """Remove and return the block's constant size, for the enclosing block to add instead."""
        total = sum(term for term in self._pending_sizes if isinstance(term, int))
        self._pending_sizes = [term for term in self._pending_sizes if isinstance(term, str)]
        return total

    def flush_size(self, *, checks_budget: bool = False) -> None:
        """Emit the addition of the pending sizes to `_size`, if a limit applies here."""
        constant_size = self.pop_constant_size()
        terms = [constant_size, *self._pending_sizes] if constant_size else self._pending_sizes
        if self.tracks_size and terms:
            self.emit(f"_size += {' + '.join(map(str, terms))}")
        if self.tracks_size and checks_budget:
            self.emit(f"if _size > {BUDGET}: raise _OverBudget")
        self._pending_sizes = []

    @contextmanager
    def open_block(self, header: str, *, checks_budget: bool = False) -> Generator[None]:
        """Emit `header`, and indent the lines that are emitted in the `with` block."""
        self.emit(header)
        outer_sizes = self._pending_sizes
        self._pending_sizes = []
        self._indent_level += 1
        yield
        self.flush_size(checks_budget=checks_budget)
        if self._lines[-1].endswith(":"):
            self.emit("pass")
        self._indent_level -= 1
        self._pending_sizes = outer_sizes

    @contextmanager
    def restrict_id_caching(self, is_allowed: bool) -> Generator[None]:
        """Turn `caches_ids` off in the `with` block, unless `is_allowed`."""
        previous = self.caches_ids
        self.caches_ids = previous and is_allowed
        yield
        self.caches_ids = previous

    @contextmanager
    def require_size_tracking(self, is_required: bool) -> Generator[None]:
        """Turn `tracks_size` on in the `with` block, if `is_required`."""
        previous = self.tracks_size
        self.tracks_size = previous or is_required
        yield
        self.tracks_size = previous

    @contextmanager
    def enter(self, validator: Validator) -> Generator[None]:
        """Record that the `with` block emits the children of `validator`, to detect recursion."""
        self._enclosing_validators.append(validator)
        yield
        self._enclosing_validators.pop()

    def is_inside(self, validator: Validator) -> bool:
        """Return whether the current value is nested in a value of `validator`."""
        return validator in self._enclosing_validators

    def compile(self, parameters: str, fallback: Operation) -> Operation:
        if self.is_nested:
            depth_check = f"    if _depth > {MAX_DEPTH - self._max_depth}: raise _Fallback"
            self._lines.insert(0, depth_check)
        return super().compile(parameters, fallback)
