"""A backtracking matcher for untrusted patterns, which stops at a step limit.

`re` cannot be interrupted, and static analysis cannot separate every slow pattern from the harmless
patterns of real forms. This matcher counts its work instead.
"""

from dataclasses import dataclass
from typing import Final
from unicodedata import category

from ...kit.internal import join_surrogates
from .syntax import (
    MAX_PATTERN_LENGTH,
    WORD_CHARACTERS,
    Alternation,
    Anchor,
    Backreference,
    CharacterSet,
    Group,
    Lookaround,
    Node,
    Pattern,
    PatternError,
    Repeat,
    parse_pattern,
)

MAX_PATTERN_STEPS: Final = 400_000
# Scanning this many characters takes about as long as one step.
_CHARACTERS_PER_STEP: Final = 16
# Copying this many nodes or captures in a loop takes about as long as one step.
_COPIES_PER_STEP: Final = 4

type _Instruction = Node | _ShortenRun | _NextIteration | _EndGroup
# The instructions that remain to be matched, as a linked list.
type _Continuation = tuple[_Instruction, _Continuation] | None
# The span of each group that a backreference uses, by group number.
type _Captures = dict[int, tuple[int, int]]
# A backtracking state: a continuation, a position in the text, and the captures so far.
type _State = tuple[_Continuation, int, _Captures]


@dataclass(slots=True)
class _ShortenRun:
    """Backtracks into a greedy run, one character at a time, until it ends at `min_end`."""

    min_end: int


@dataclass(slots=True)
class _NextIteration:
    """Continues `repeat` after `count` iterations, the last of which began at `last_start`."""

    repeat: Repeat
    count: int
    last_start: int


@dataclass(slots=True)
class _EndGroup:
    """Captures the text from `start` to the current position as the group `number`."""

    number: int
    start: int


class PatternBudget:
    """The step budget that all patterns of one validation share.

    Each match may use half of the remaining steps, so one slow pattern does not fail the others.
    """

    def __init__(self) -> None:
        self.remaining_steps: float = MAX_PATTERN_STEPS
        self._patterns_by_source: dict[str, Pattern] = {}

    def add_steps(self, step_count: int) -> None:
        """Increase the budget by `step_count`."""
        self.remaining_steps += step_count

    def matches(self, source: str, text: str, *, full_match: bool) -> bool:
        """Return whether the pattern `source` occurs in `text`, or with `full_match` covers it.

        Raise `PatternError` if the pattern is invalid, or the match exceeds its step limit.
        """
        step_limit = self.remaining_steps / 2
        matcher = _Matcher(join_surrogates(text), step_limit)
        try:
            if source not in self._patterns_by_source:
                matcher.consume_steps(2 * min(len(source), MAX_PATTERN_LENGTH))
                self._patterns_by_source[source] = parse_pattern(source)
            return matcher.matches(self._patterns_by_source[source], full_match)
        finally:
            self.remaining_steps -= step_limit - max(matcher.remaining_steps, 0)


class _Matcher:
    """Matches one pattern against one text.

    A `direction` is 1, or -1 in a lookbehind, which JavaScript matches backward.
    """

    def __init__(self, text: str, step_limit: float) -> None:
        self.remaining_steps = step_limit
        self._text = text
        self._alphabet: frozenset[str] = frozenset()  # The distinct characters of the text.
        self._resolved_sets: dict[CharacterSet, frozenset[str]] = {}
        self._group_numbers: dict[int | str, list[int]] = {}
        self._referenced_numbers: set[int] = set()

    def consume_steps(self, step_count: float) -> None:
        """Deduct `step_count`. Raise `PatternError` if that exceeds the limit."""
        self.remaining_steps -= step_count
        if self.remaining_steps < 0:
            raise PatternError("would take too long on this value")

    def matches(self, pattern: Pattern, full_match: bool) -> bool:
        """Return whether `pattern` matches. Raise `PatternError` as `PatternBudget` does."""
        root = pattern.root
        setup_size = len(self._text) + len(pattern.group_numbers) + len(root.branches)
        self.consume_steps(setup_size / _CHARACTERS_PER_STEP)
        self._alphabet = frozenset(self._text)
        if pattern.has_lone_surrogate and max(self._alphabet, default="") > "\uffff":
            raise PatternError("has half of a surrogate pair, and the value has a complete pair")
        self._group_numbers = pattern.group_numbers
        self._referenced_numbers = {
            number for group in pattern.referenced_groups for number in self._group_numbers[group]
        }
        if full_match:
            return self._run((root, (Anchor("$"), None)), 0, {}, 1) is not None
        is_anchored = all(branch[:1] == [Anchor("^")] for branch in root.branches)
        starts = range(1 if is_anchored else len(self._text) + 1)
        return any(self._run((root, None), start, {}, 1) is not None for start in starts)

    def _run(
        self, continuation: _Continuation, position: int, captures: _Captures, direction: int
    ) -> _Captures | None:
        """Return the captures of the first match of `continuation` at `position`, or None."""
        stack: list[_State] = [(continuation, position, captures)]
        while stack:
            self.consume_steps(1)
            continuation, position, captures = stack.pop()
            if continuation is None:
                return captures
            instruction, rest = continuation
            stack += reversed(self._execute(instruction, rest, position, captures, direction))
        return None

    def _execute(
        self,
        instruction: _Instruction,
        rest: _Continuation,
        position: int,
        captures: _Captures,
        direction: int,
    ) -> list[_State]:
        """Return the states that follow `instruction`, in order of priority."""
        match instruction:
            case CharacterSet():
                is_member = self._peek(position, direction) in self._resolve_set(instruction)
                return [(rest, position + direction, captures)] if is_member else []
            case _ShortenRun(min_end):
                states: list[_State] = [(rest, position, captures)]
                if position != min_end:
                    states.append(((instruction, rest), position - direction, captures))
                return states
            case Repeat(CharacterSet() as character_set, min_count, max_count, is_lazy=False):
                length = self._measure_run(character_set, position, max_count, direction)
                if length < min_count:
                    return []
                shorten_run = _ShortenRun(position + min_count * direction)
                return [((shorten_run, rest), position + length * direction, captures)]
            case Repeat():
                return [((_NextIteration(instruction, 0, -1), rest), position, captures)]
            case _NextIteration():
                return self._continue_repeat(instruction, rest, position, captures)
            case Alternation(branches):
                return [
                    (self._prepend_nodes(branch[::direction], rest), position, captures)
                    for branch in branches
                ]
            case Group(body, number):
                if number in self._referenced_numbers:
                    rest = (_EndGroup(number, position), rest)
                return [((body, rest), position, captures)]
            case _EndGroup(number, start):
                self.consume_steps(len(captures) / _CHARACTERS_PER_STEP)
                span = (min(start, position), max(start, position))
                return [(rest, position, captures | {number: span})]
            case Backreference(group):
                numbers = self._group_numbers[group]
                spans = (captures[number] for number in numbers if number in captures)
                start, end = next(spans, (0, 0))
                self.consume_steps((len(numbers) + end - start) / _CHARACTERS_PER_STEP)
                offset = (end - start) * direction
                is_repeated = self._peek(position, offset) == self._text[start:end]
                return [(rest, position + offset, captures)] if is_repeated else []
            case Lookaround(body, is_behind, is_negated):
                inner_captures = self._run((body, None), position, captures, -1 if is_behind else 1)
                succeeds = inner_captures is None if is_negated else inner_captures is not None
                return [(rest, position, inner_captures or captures)] if succeeds else []
            case Anchor(symbol):
                return [(rest, position, captures)] if self._is_at_anchor(symbol, position) else []

    def _peek(self, position: int, offset: int) -> str:
        """Return the text between `position` and `position + offset`, in either direction."""
        if offset > 0:
            return self._text[position : position + offset]
        return self._text[max(position + offset, 0) : position]

    def _continue_repeat(
        self, iteration: _NextIteration, rest: _Continuation, position: int, captures: _Captures
    ) -> list[_State]:
        repeat = iteration.repeat
        # An optional iteration that consumed nothing would repeat forever.
        if position == iteration.last_start and iteration.count > repeat.min_count:
            return []
        states: list[_State] = []
        if iteration.count < repeat.max_count:
            outer_captures = captures
            if captures:
                self.consume_steps(len(captures) / _COPIES_PER_STEP)
                outer_captures = {
                    number: span
                    for number, span in captures.items()
                    if number not in repeat.inner_groups
                }
            next_iteration = _NextIteration(repeat, iteration.count + 1, position)
            states.append(((repeat.body, (next_iteration, rest)), position, outer_captures))
        if iteration.count >= repeat.min_count:
            states.append((rest, position, captures))
        return states[::-1] if repeat.is_lazy else states

    def _prepend_nodes(self, nodes: list[Node], rest: _Continuation) -> _Continuation:
        self.consume_steps((1 + len(nodes)) / _COPIES_PER_STEP)
        for node in reversed(nodes):
            rest = (node, rest)
        return rest

    def _measure_run(
        self, character_set: CharacterSet, position: int, max_count: float, direction: int
    ) -> int:
        """Count the consecutive members of `character_set` from `position`, up to `max_count`."""
        text = self._text
        members = self._resolve_set(character_set)
        indexes = range(position, len(text)) if direction > 0 else range(position - 1, -1, -1)
        # One character more than the budget covers is enough to exceed it.
        indexes = indexes[: int(min(max_count, 1 + self.remaining_steps * _CHARACTERS_PER_STEP))]
        mismatches = (count for count, index in enumerate(indexes) if text[index] not in members)
        length = next(mismatches, len(indexes))
        self.consume_steps(length / _CHARACTERS_PER_STEP)
        return length

    def _is_at_anchor(self, symbol: str, position: int) -> bool:
        if symbol == "^":
            return position == 0
        if symbol == "$":
            return position == len(self._text)
        word_characters = self._resolve_set(WORD_CHARACTERS)
        follows_word = self._peek(position, -1) in word_characters
        precedes_word = self._peek(position, 1) in word_characters
        is_boundary = follows_word != precedes_word
        return is_boundary if symbol == "b" else not is_boundary

    def _resolve_set(self, character_set: CharacterSet) -> frozenset[str]:
        """Return the characters of the text that are in `character_set`."""
        if character_set in self._resolved_sets:
            return self._resolved_sets[character_set]
        alphabet = self._alphabet
        characters: set[str] = set()
        for member in character_set.members:
            self.consume_steps((8 + len(alphabet)) / _CHARACTERS_PER_STEP)
            if isinstance(member, CharacterSet):
                characters |= self._resolve_set(member)
            elif isinstance(member, str):
                characters |= {char for char in alphabet if category(char).startswith(member)}
            else:
                first, last = member
                characters |= {char for char in alphabet if first <= char <= last}
        if character_set.is_negated:
            self.consume_steps(len(alphabet) / _CHARACTERS_PER_STEP)
            resolved_set = alphabet - characters
        else:
            resolved_set = frozenset(characters)
        self._resolved_sets[character_set] = resolved_set
        return resolved_set
