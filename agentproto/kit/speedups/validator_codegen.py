"""Generates the validation of any type: the dispatch, containers, unions, codecs and limits."""

from functools import lru_cache
from math import inf
from typing import Final

from ..builder import JSON_VALIDATOR
from ..screen import LimitValidator, Screen
from ..validators.base import RuleValidator, Validator, find_reachable
from ..validators.codecs import CodecValidator
from ..validators.containers import ArrayValidator, MappingValidator
from ..validators.models import ModelValidator
from ..validators.scalars import (
    BooleanValidator,
    FloatValidator,
    LiteralValidator,
    NullValidator,
    StringValidator,
)
from ..validators.union_selection import measure_distance
from ..validators.unions import Tag, UnionValidator
from ..values import MAX_DEPTH, MAX_VALUES
from .function_builder import Operation, is_free_form, register_lazily
from .model_codegen import build_model_size_statement, emit_construction, emit_model, emit_rules
from .runtime import BUDGET, SIZE_PER_VALUE, get_initial_size, raise_fallback
from .scalar_codegen import emit_literal, emit_number, emit_string
from .validation_builder import ValidationBuilder

_MAX_SHORT_ARRAY_LENGTH: Final = 100  # The budget is checked only after such an array.
_MAX_TIMESTAMP_LENGTH: Final = len("2026-08-03T09:15:00.000001Z")


class ValidatorCompiler(ValidationBuilder):
    """Emits the validation of a value, by the class of its validator."""

    def bind_nested_function(self, validator: Validator, limits: Screen | None = None) -> str:
        return self.bind_lazily(_compile_nested_function, validator, self.caches_ids, limits)

    def emit_validation(
        self, validator: Validator, variable: str, limits: Screen | None = None
    ) -> None:
        match validator:
            case StringValidator():
                emit_string(self, validator, variable)
            case FloatValidator():
                emit_number(self, validator, variable)
            case BooleanValidator():
                self.emit(f"if _type({variable}) is not _bool: raise _Fallback")
            case NullValidator():
                self.emit(f"if {variable} is not None: {self.bind(validator.validate)}({variable})")
                self.emit(f"{variable} = {self.bind(validator.null_value)}")
            case LiteralValidator():
                emit_literal(self, validator, variable)
            case _ if validator.is_recursive and (
                self.depth or validator is not self.root_validator
            ):
                self.emit_nested_call(self.bind_nested_function(validator), variable)
            case ArrayValidator():
                self._emit_array(validator, variable)
            case MappingValidator(key_validator=StringValidator(strip_characters="")):
                self._emit_mapping(validator, variable, limits)
            case ModelValidator(is_abstract=False) if validator.is_model or not hasattr(
                validator.cls, "__post_init__"
            ):
                emit_model(self, validator, variable)
            case UnionValidator(
                members=[ModelValidator(is_model=True, is_abstract=False) as member]
            ):
                # Tags have narrowed a union to this member, so the value is a dict.
                emit_construction(self, member, variable, validator.matched_keys)
            case UnionValidator() if not has_argument_codec(validator):
                self._emit_union(validator, variable)
            case LimitValidator():
                self._emit_limited(validator, variable)
            case RuleValidator():
                self.emit_validation(validator.inner, variable)
                emit_rules(self, validator, variable)
            case CodecValidator(is_argument=False):
                self._emit_codec(validator, variable)
            case _ if validator is JSON_VALIDATOR:
                self._emit_free_form(variable, limits)
            case _:
                self.emit_interpreter_call(validator, variable)

    def _emit_free_form(self, variable: str, limits: Screen | None) -> None:
        container_types = self.bind((dict, list, tuple, frozendict))
        with self.open_block(f"if _type({variable}) in {container_types}:"):
            self.emit_nested_call("_freeze_json", variable, self.bind(limits))
        with self.open_block(f"elif _type({variable}) is _str:"):
            self.add_size(f"_len({variable})")
        with self.open_block(f"elif not (_type({variable}) is _bool or {variable} is None):"):
            self.emit_validation(JSON_VALIDATOR.validators_by_type[float], variable)

    def _emit_array(self, validator: ArrayValidator, variable: str) -> None:
        self.emit_requirement(f"_type({variable}) is _list or _type({variable}) is _tuple")
        if validator.is_fixed:
            self._emit_fixed_items(validator, variable)
            return
        if not validator.skips_invalid_items:
            self._emit_length_check(validator, variable)
        items = self.make_name("items")
        item = self.make_name()
        is_long = validator.max_repeat_count > _MAX_SHORT_ARRAY_LENGTH
        self.emit(f"{items} = []")
        with self.open_block(f"for {item} in {variable}:", checks_budget=is_long):
            if validator.skips_invalid_items:
                self.emit_tolerant_child(validator.children[0], item)
                self.emit(f"if {item} is not _MISSING: {items}.append({item})")
            else:
                self.emit_child(validator.children[0], item)
                self.emit(f"{items}.append({item})")
            size_per_item = 0 if is_long else self.pop_constant_size()
        if size_per_item:
            self.add_size(f"{size_per_item} * _len({items})")
        if validator.skips_invalid_items:
            self._emit_length_check(validator, items)
        self.emit(f"{variable} = _tuple({items})")

    def _emit_length_check(
        self, validator: ArrayValidator | MappingValidator, variable: str
    ) -> None:
        if validator.min_length or validator.max_length != inf:
            max_length = self.bind(validator.max_length)
            self.emit_requirement(f"{validator.min_length} <= _len({variable}) <= {max_length}")

    def _emit_fixed_items(self, validator: ArrayValidator, variable: str) -> None:
        items = {self.make_name(): child for child in validator.children}
        self.emit(f"[{', '.join(items)}] = {variable}")
        for item, child in items.items():
            self.emit_child(child, item)
        self.emit(f"{variable} = ({''.join(f'{item}, ' for item in items)})")

    def _emit_mapping(
        self, validator: MappingValidator, variable: str, limits: Screen | None
    ) -> None:
        self.emit_requirement(f"_type({variable}) is _dict or _type({variable}) is _frozendict")
        self._emit_length_check(validator, variable)
        if is_free_form(validator):
            self.emit_nested_call("_freeze_json", variable, self.bind(limits))
            return
        members = self.make_name("members")
        key = self.make_name("key")
        value = self.make_name()
        self.emit(f"{members} = {{}}")
        with self.open_block(f"for {key}, {value} in {variable}.items():", checks_budget=True):
            self.emit_child(validator.key_validator, key)
            self.emit_child(validator.value_validator, value)
            self.emit(f"{members}[{key}] = {value}")
        if validator.has_index_keys_first:
            self.emit(f"{members} = _move_index_keys_first({members})")
        self.emit(f"{variable} = _frozendict({members})")

    def _emit_codec(self, validator: CodecValidator, variable: str) -> None:
        codec = validator.codec
        if codec.is_normalized:
            is_instance = f"_type({variable}) is {self.bind(validator.cls)}"
            is_normalized = f"{is_instance} and {self.bind(codec.is_normalized)}({variable})"
            with self.open_block(f"if {is_normalized}:"):
                self.add_size(_MAX_TIMESTAMP_LENGTH)
            with self.open_block("else:"):
                self._emit_codec_conversion(validator, variable)
        else:
            self._emit_codec_conversion(validator, variable)

    def _emit_codec_conversion(self, validator: CodecValidator, variable: str) -> None:
        codec = validator.codec
        if not validator.has_json_class:
            write = f"{variable} = {self.bind(codec.write)}({variable})"
            with self.open_block(f"if _type({variable}) is {self.bind(validator.cls)}:"):
                self.emit(write)
                self.emit_requirement(f"_type({variable}) in {self.bind(validator.json_types)}")
        with self.open_block(f"if _type({variable}) in {self.bind(validator.json_types)}:"):
            self.emit_validation(validator.inner, variable)
            self.flush_size()
            self.emit(f"{variable} = {self.bind(codec.read)}({variable})")
            if not codec.is_builtin:
                wire_value = self.make_name()
                self.emit(f"{wire_value} = {self.bind(codec.write)}({variable})")
                self.emit_validation(validator.inner, wire_value)
        with self.open_block("else:"):  # The value may be an instance of a subclass.
            self.emit_interpreter_call(validator, variable)

    def _emit_limited(self, validator: LimitValidator, variable: str) -> None:
        limits = validator.limits
        if limits.applies_to_every_key and not is_free_form(validator.inner):
            self.emit_interpreter_call(validator, variable)
            return
        # Start the nested function at a size and a depth that leave it only what `limits` allow.
        function = self.bind_nested_function(validator.inner, limits)
        capacity = min(SIZE_PER_VALUE * limits.values, limits.characters)
        if limits.values <= MAX_VALUES:
            capacity = min(capacity, BUDGET // 8)
        initial_size = BUDGET - capacity
        initial_depth = f"_max({self.depth_expression}, {MAX_DEPTH - limits.depth})"
        self.emit(f"{variable}, _end = {function}({variable}, {initial_size}, {initial_depth})")
        self.emit(f"_size += _end - {initial_size}")

    def _emit_union(self, validator: UnionValidator, variable: str) -> None:
        keyword = "if"
        for json_type, members in validator.members_by_type.items():
            if len(members) > 1 and json_type is not dict:
                members = _find_certain_winner(validator, json_type)
                if not members:
                    continue
            condition = f"_type({variable}) is _{json_type.__name__}"
            if json_type is list:
                condition += f" or _type({variable}) is _tuple"
            with self.open_block(f"{keyword} {condition}:"):
                if len(members) > 1 or (json_type is dict and self.is_inside(members[0])):
                    self._emit_object_dispatch(validator, variable)
                else:
                    self.emit_validation(members[0], variable)
            keyword = "elif"
        for cls, member in validator.members_by_result_type.items():
            if isinstance(member, CodecValidator) and member.codec.is_normalized:
                with self.open_block(f"{keyword} _type({variable}) is {self.bind(cls)}:"):
                    self.emit_validation(member, variable)
                keyword = "elif"
        trusted_classes = frozenset(
            member.cls
            for member in validator.members
            if isinstance(member, ModelValidator) and member.trusts_instances
        )
        statement = build_model_size_statement(self, variable) or "pass"
        self.emit(f"{keyword} _type({variable}) in {self.bind(trusted_classes)}: {statement}")
        with self.open_block("else:"):
            self.emit_interpreter_call(validator, variable)

    def _emit_object_dispatch(self, validator: UnionValidator, variable: str) -> None:
        """Emit a call to the function of the member, or the narrower union, that a dict selects."""
        if validator.tag and validator.tag.validator.json_types == (str,):
            self._emit_tag_dispatch(validator, validator.tag, variable)
            return
        functions: dict[object, Operation] = {}
        for member in validator.members_by_type[dict]:
            self._register_nested_function(functions, member, member)
        candidates = self.make_name("candidates")
        self.emit(f"{candidates} = {self.bind(validator.get_candidates)}({variable})")
        with self.open_block(f"if _len({candidates}) == 1:"):
            self.emit_nested_call(f"{self.bind(functions)}[{candidates}[0]]", variable)
        with self.open_block("else:"):
            if validator.preferences:
                self._emit_preferred_member(validator, variable, candidates, functions)
            else:
                self.emit_interpreter_call(validator, variable)

    def _emit_preferred_member(
        self,
        validator: UnionValidator,
        variable: str,
        candidates: str,
        functions: dict[object, Operation],
    ) -> None:
        """Emit a call to the function of the first-ranked of `candidates`, which usually wins."""
        member = f"{self.bind(_find_preferred_member)}({self.bind(validator)}, *{candidates})"
        with self.open_block("try:"):
            self.emit_nested_call(f"{self.bind(functions)}[{member}]", variable)
        self.emit("except _OverBudget: raise")
        with self.open_block("except _Exception:"):
            self.emit_interpreter_call(validator, variable)

    def _emit_tag_dispatch(self, validator: UnionValidator, tag: Tag, variable: str) -> None:
        functions: dict[object, Operation] = {}
        for (_, tag_value), union in validator.narrowed_unions.items():
            self._register_nested_function(functions, tag_value, _intern_union(union))
        table = self.bind(functions)
        tag_variable = self.make_name("tag")
        self.emit(f"{tag_variable} = {variable}.get({tag.key!r}, _MISSING)")
        self.emit_requirement(f"_type({tag_variable}) is _str or {tag_variable} is _MISSING")
        self.emit_nested_call(f"({table}.get({tag_variable}) or {table}[_MISSING])", variable)

    def _register_nested_function(
        self, functions: dict[object, Operation], key: object, validator: Validator
    ) -> None:
        register_lazily(functions, key, _compile_nested_function, validator, self.caches_ids, None)


@lru_cache(maxsize=512)
def _find_preferred_member(union: UnionValidator, *candidates: Validator) -> Validator | None:
    """Return the one of `candidates` that wins whenever it accepts a value, if there is one."""
    members = set(candidates)
    for preference in union.preferences:
        members = preference.filter_members(members)
    if len(members) > 1:
        return None
    [member] = members
    return None if any(map(_may_discard_data, find_reachable(member))) else member


def _may_discard_data(validator: Validator) -> bool:
    if isinstance(validator, ModelValidator):
        return not validator.is_closed or any(field.defaults_on_error for field in validator.fields)
    return isinstance(validator, ArrayValidator) and validator.skips_invalid_items


def _find_certain_winner(union: UnionValidator, json_type: type) -> list[Validator]:
    """Return, in a list, any member that gets all strings or numbers of `json_type`.

    That member must rank first, and have no constraint that would often pass a value to the next.
    """
    if json_type not in (str, int, float):
        return []
    members = set(union.members_by_type[json_type])
    for preference in union.preferences:
        members = preference.filter_members(members)
    distances = {member: measure_distance(member, json_type()) for member in members}
    closest_members = [member for member in members if distances[member] == min(distances.values())]
    match closest_members:
        case [StringValidator(min_length=0, formats=[]) as string] if string.max_length == inf:
            return closest_members
        case [FloatValidator() as number] if (number.minimum, number.maximum) == (-inf, inf):
            return closest_members if number.json_types[0] is json_type else []
        case _:
            return []


def _intern_union(union: UnionValidator) -> Validator:
    """Return one object for all unions that tags narrow to the same member, to compile it once."""
    if len(union.members) > 1:
        return union
    interned: Validator = union.members[0].compiled.setdefault(union.matched_keys, union)
    return interned


def has_argument_codec(validator: Validator) -> bool:
    """Return whether `validator` has a codec that takes a constructor argument for an instance."""
    return any(
        isinstance(descendant, CodecValidator) and descendant.is_argument
        for descendant in find_reachable(validator, ModelValidator)
    )


def compile_root_function(validator: Validator, is_decoded: bool = False) -> Operation:
    """Compile a function that validates a whole value, and raises if it must fall back."""
    compiler = ValidatorCompiler("validate", validator)
    compiler.emit_validation(validator, "_value")
    compiler.flush_size(checks_budget=True)
    compiler.emit("return _value")
    initial_size = get_initial_size(validator, is_decoded)
    return compiler.compile(f"_value, _size={initial_size}", raise_fallback)


def _compile_nested_function(
    validator: Validator, caches_ids: bool, limits: Screen | None
) -> Operation:
    """Compile a function that validates a nested value, given the size and the depth so far."""
    compiler = ValidatorCompiler("validate", validator, is_nested=True, caches_ids=caches_ids)
    key_limits = limits if limits and limits.applies_to_every_key else None
    compiler.emit_validation(validator, "_value", key_limits)
    compiler.flush_size(checks_budget=True)
    compiler.emit("return _value, _size")
    return compiler.compile("_value, _size, _depth", raise_fallback)
