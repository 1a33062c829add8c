"""The parser for the `pattern` of a form field or parameter: a JavaScript regular expression."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Final

from ...kit.internal import JS_WHITESPACE, join_surrogates

MAX_PATTERN_LENGTH: Final = 10_000
MAX_PATTERN_NESTING: Final = 32


class PatternError(Exception):
    """A pattern cannot be evaluated. The message completes the sentence "the pattern ..."."""


@dataclass(eq=False, slots=True)
class CharacterSet:
    """One character from a union of inclusive ranges, Unicode categories and other sets."""

    members: tuple[tuple[str, str] | str | CharacterSet, ...]
    is_negated: bool = False


@dataclass(slots=True)
class Alternation:
    """Sequences of nodes, which are tried in order."""

    branches: list[list[Node]]


@dataclass(slots=True)
class Group:
    """A capturing group."""

    body: Alternation
    number: int


@dataclass(slots=True)
class Repeat:
    """A quantified node. Each iteration resets the captures of `inner_groups`."""

    body: Node
    min_count: int
    max_count: float
    is_lazy: bool
    inner_groups: range


@dataclass(slots=True)
class Lookaround:
    """A lookahead or a lookbehind."""

    body: Alternation
    is_behind: bool
    is_negated: bool


@dataclass(slots=True)
class Anchor:
    """A zero-width assertion, whose `symbol` is `^`, `$`, `b` or `B`."""

    symbol: str


@dataclass(slots=True)
class Backreference:
    """The text that a group captured. `group` is its number or name."""

    group: int | str


type Node = CharacterSet | Alternation | Group | Repeat | Lookaround | Anchor | Backreference


@dataclass(slots=True)
class Pattern:
    """A parsed pattern."""

    root: Alternation
    # The numbers of the groups, by number and by name. Alternatives may share a name.
    group_numbers: dict[int | str, list[int]]
    referenced_groups: set[int | str]
    # A lone surrogate matches half of an astral character only without the `u` flag.
    has_lone_surrogate: bool


WORD_CHARACTERS: Final = CharacterSet((("a", "z"), ("A", "Z"), ("0", "9"), ("_", "_")))
_CLASS_ESCAPES: Final = {
    "d": CharacterSet((("0", "9"),)),
    "w": WORD_CHARACTERS,
    "s": CharacterSet(tuple((space, space) for space in JS_WHITESPACE)),
}
_DOT: Final = CharacterSet((("\n", "\n"), ("\r", "\r"), ("\u2028", "\u2029")), is_negated=True)
_CONTROL_ESCAPES: Final = {
    "n": "\n",
    "r": "\r",
    "t": "\t",
    "f": "\f",
    "v": "\v",
    "0": "\0",
    "b": "\b",
}
_QUANTIFIER_BOUNDS: Final = {"*": (0, inf), "+": (1, inf), "?": (0, 1)}
_QUANTIFIER_PATTERN: Final = r"(?:([*+?])|\{([0-9]{1,9})(,([0-9]{1,9})?)?\})(\??)"
_CATEGORY_ESCAPE_PATTERN: Final = (
    r"([pP])\{(L[ultmo]?|M[nce]?|N[dlo]?|P[cdseifo]?|S[mcko]?|Z[slp]?|C[cfson]?)\}"
)
_SURROGATE_PAIR_ESCAPE_PATTERN: Final = (
    r"u([Dd][89ABab][0-9A-Fa-f]{2})\\u([Dd][C-Fc-f][0-9A-Fa-f]{2})"
)
_CODE_POINT_ESCAPE_PATTERN: Final = (
    r"x([0-9A-Fa-f]{2})|u([0-9A-Fa-f]{4})|u\{((?:10|0)?[0-9A-Fa-f]{1,4}|[0-9A-Fa-f]{5})\}"
)


def parse_pattern(source: str) -> Pattern:
    """Parse the regular expression `source`.

    Raise `PatternError` if it exceeds a limit, if JavaScript would not compile it, or if
    JavaScript might interpret it differently.
    """
    if len(source) > MAX_PATTERN_LENGTH:
        raise PatternError(f"is longer than {MAX_PATTERN_LENGTH} characters")
    return _PatternParser(join_surrogates(source)).parse()


class _PatternParser:
    """A recursive-descent parser for one pattern."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._position = 0
        self._group_count = 0
        self._group_numbers: dict[int | str, list[int]] = {}
        # The names of the groups that can take part in the same match as the next group.
        self._visible_names: list[str] = []
        self._referenced_groups: set[int | str] = set()
        self._has_lone_surrogate = False

    def parse(self) -> Pattern:
        """Parse the complete source. Raise `PatternError`."""
        root = self._parse_alternation(0)
        if self._position < len(self._source):
            raise self._make_syntax_error("an unmatched )")
        if not self._referenced_groups <= self._group_numbers.keys():
            raise PatternError("does not compile: it refers to an undefined group")
        return Pattern(root, self._group_numbers, self._referenced_groups, self._has_lone_surrogate)

    def _parse_alternation(self, depth: int) -> Alternation:
        if depth > MAX_PATTERN_NESTING:
            raise PatternError(f"nests groups more than {MAX_PATTERN_NESTING} deep")
        branches: list[list[Node]] = [[]]
        first_atom_group = 0  # The number of the first group that the last atom may contain.
        outer_name_count = len(self._visible_names)
        earlier_branch_names: list[str] = []  # A later branch may reuse these names.
        while self._source[self._position : self._position + 1] not in ("", ")"):
            if self._accept("|"):
                branches.append([])
                earlier_branch_names += self._visible_names[outer_name_count:]
                del self._visible_names[outer_name_count:]
            elif quantifier := self._accept_regex(_QUANTIFIER_PATTERN):
                self._apply_quantifier(branches[-1], quantifier, first_atom_group)
            else:
                first_atom_group = self._group_count + 1
                branches[-1].append(self._parse_atom(depth))
        self._visible_names += earlier_branch_names
        return Alternation(branches)

    def _apply_quantifier(
        self, branch: list[Node], quantifier: re.Match[str], first_group: int
    ) -> None:
        """Wrap the last node of `branch`, whose groups start at `first_group`, in a `Repeat`."""
        if not branch or isinstance(branch[-1], Repeat | Anchor):
            raise self._make_syntax_error("nothing to repeat")
        symbol, min_text, comma, max_text, lazy_suffix = quantifier.groups()
        if symbol:
            min_count, max_count = _QUANTIFIER_BOUNDS[symbol]
        else:
            min_count = int(min_text)
            max_count = float(max_text or inf) if comma else min_count
        if min_count > max_count:
            raise self._make_syntax_error("counts out of order")
        inner_groups = range(first_group, self._group_count + 1)
        branch[-1] = Repeat(branch[-1], min_count, max_count, bool(lazy_suffix), inner_groups)

    def _parse_atom(self, depth: int) -> Node:
        if self._accept("("):
            return self._parse_group(depth + 1)
        if self._accept("["):
            is_negated = self._accept("^")
            return CharacterSet(tuple(self._parse_class_members()), is_negated)
        if self._accept("."):
            return _DOT
        if anchor := self._accept_regex(r"[$^]|\\[bB]"):
            return Anchor(anchor[0][-1])
        if reference := self._accept_regex(r"\\(?:(?P<number>[1-9][0-9]{0,3})|k<(?P<name>\w+)>)"):
            group = reference["name"] or int(reference["number"])
            self._referenced_groups.add(group)
            return Backreference(group)
        member = self._parse_character_or_class()
        return CharacterSet(((member, member),)) if isinstance(member, str) else member

    def _parse_group(self, depth: int) -> Node:
        node: Node
        if self._accept("?:"):
            node = self._parse_alternation(depth)
        elif prefix := self._accept_regex(r"\?(<?)([=!])"):
            body = self._parse_alternation(depth)
            node = Lookaround(body, is_behind=bool(prefix[1]), is_negated=prefix[2] == "!")
        elif self._accept_regex(r"\?(?!-:)[ims]*+-?[ims]*:"):
            raise PatternError("sets flags on a group, which is not supported")
        else:
            node = self._parse_capturing_group(depth)
        if not self._accept(")"):
            raise self._make_syntax_error("an unclosed group")
        return node

    def _parse_capturing_group(self, depth: int) -> Group:
        self._group_count += 1
        number = self._group_count
        self._group_numbers[number] = [number]
        if prefix := self._accept_regex(r"\?<(\w+)>"):
            name = prefix[1]
            if name in self._visible_names:
                raise self._make_syntax_error("a repeated group name")
            self._visible_names.append(name)
            self._group_numbers.setdefault(name, []).append(number)
        return Group(self._parse_alternation(depth), number)

    def _parse_class_members(self) -> Iterator[tuple[str, str] | CharacterSet]:
        while not self._accept("]"):
            # These are set operations in a form's pattern, but literals in a parameter's.
            if self._accept_regex(r"&&(?!\])|--(?=[\[\\])"):
                raise self._make_syntax_error("an unsupported set operation")
            first = self._parse_character_or_class()
            if not self._accept_regex(r"-(?!\]|-[\[\\])"):
                yield (first, first) if isinstance(first, str) else first
                continue
            last = self._parse_character_or_class()
            if isinstance(first, CharacterSet) or isinstance(last, CharacterSet):
                # A hyphen beside a class is a literal, as in `[\w-.]`.
                for member in (first, "-", last):
                    yield (member, member) if isinstance(member, str) else member
            elif first > last:
                raise self._make_syntax_error("a range out of order")
            else:
                yield (first, last)

    def _parse_character_or_class(self) -> str | CharacterSet:
        """Parse one character, which may be escaped, or one class escape such as `\\d`."""
        if not self._accept("\\"):
            return self._read_character()
        if category := self._accept_regex(_CATEGORY_ESCAPE_PATTERN):
            return CharacterSet((category[2],), is_negated=category[1] == "P")
        if pair := self._accept_regex(_SURROGATE_PAIR_ESCAPE_PATTERN):
            return join_surrogates(chr(int(pair[1], 16)) + chr(int(pair[2], 16)))
        if code_point := self._accept_regex(_CODE_POINT_ESCAPE_PATTERN):
            character = chr(int(code_point[1] or code_point[2] or code_point[3], 16))
            if "\ud800" <= character <= "\udfff":
                self._has_lone_surrogate = True
            return character
        if self._accept_regex("0(?=[0-9])"):
            raise self._make_syntax_error("an octal escape")
        character = self._read_character()
        if not (character.isascii() and character.isalnum()):
            return character
        if character_set := _CLASS_ESCAPES.get(character.lower()):
            return CharacterSet(character_set.members, is_negated=character.isupper())
        if character not in _CONTROL_ESCAPES:
            raise self._make_syntax_error("an unsupported escape")
        return _CONTROL_ESCAPES[character]

    def _accept(self, text: str) -> bool:
        """Consume `text` if it is at the current position, and return whether it was."""
        if not self._source.startswith(text, self._position):
            return False
        self._position += len(text)
        return True

    def _accept_regex(self, regex: str) -> re.Match[str] | None:
        """Consume and return the match of `regex` at the current position, if there is one."""
        match = re.compile(regex).match(self._source, self._position)
        if match:
            self._position = match.end()
        return match

    def _read_character(self) -> str:
        if self._position == len(self._source):
            raise self._make_syntax_error("an unexpected end")
        self._position += 1
        return self._source[self._position - 1]

    def _make_syntax_error(self, cause: str) -> PatternError:
        return PatternError(f"does not compile: {cause} near character {self._position + 1}")
