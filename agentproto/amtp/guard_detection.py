"""Detection of guards whose tag, key or action id is misspelled.

A guard is a block that controls access to actions. An undetected guard leaves its action open to
everyone, so these checks prefer false positives.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Final
from unicodedata import normalize

# Characters of a tag or key beyond this length are ignored.
_MAX_NAME_LENGTH: Final = 200
# Fuzzy matching is quadratic, and a longer word cannot be similar to any name in this module.
_MAX_FUZZY_WORD_LENGTH: Final = 29
# Fuzzy matching searches this many words of a long tag.
_MAX_FUZZY_WORD_COUNT: Final = 8
# A tag may be interrupted by this many other letters: a word typed by mistake.
_MAX_INSERTED_LETTER_COUNT: Final = 20

# Tags are compared by their letters alone.
_ACTION_TAGS: Final = ("amtpaction", "amtpactions", "amtppermission", "amtppermissions")
# A page without its pagination looks like the last page, so that block counts as a guard too.
_GUARD_TAGS: Final = (*_ACTION_TAGS, "amtpperms", "amtppolicy", "amtppolicies", "amtppagination")
# A quick filter: three of the letters of `amtp` close together, or any non-ASCII character.
_POSSIBLE_TAG_PATTERN: Final = "(?i)[amtp]{3}|[amtp]{2}.[amtp]|[^\0-\x7f]"
# A quick filter: one typo leaves one of the two words of a tag intact.
_TAG_WORD_PATTERN: Final = "amtp|action|perm|polic|pagination|meta"
_GUARD_MENTION_PATTERN: Final = "(?i)permission|auth|role|resource|next"
_JSON_OR_EMPTY_BODY_PATTERN: Final = r"[\s>]*(?:\[\s*)?(?:\{|\Z)"

_SESSION_NOUN_PATTERN: Final = "(?:session|login|auth|authentication)"
_SESSION_KEY_PATTERN: Final = (
    f"(?:is)?{_SESSION_NOUN_PATTERN}required|requires?{_SESSION_NOUN_PATTERN}"
)
_SESSION_MENTION_PATTERN: Final = (
    r"(?i)(?:ses{1,3}ion ?|auth|authentication|login)[-_]?req"
    r"|requires?[-_]?(?: ?session|auth|login)"
    r'|"session[-_]?(?:re?)?\s*\Z'  # The block is truncated inside the key.
)


def normalize_action_id(action_id: str) -> str:
    """Return `action_id` without case or separators, so that `deleteUser` equals `delete_user`."""
    return "".join(filter(str.isalnum, action_id.casefold()))


def find_session_keys(metadata: Mapping[str, object]) -> list[str]:
    """Return the keys by which `metadata` requires a session: `sessionRequired` and variants."""
    return [key for key in metadata if _is_session_key(key) and metadata[key] not in (False, None)]


def mentions_session_key(body: str) -> bool:
    """Return whether `body`, a block that cannot be parsed, may require a session."""
    return bool(re.search(_SESSION_MENTION_PATTERN, body))


def is_guard_block(tag: str, body: str) -> bool:
    """Return whether a block with `tag` and `body` is a guard, even if `tag` is misspelled."""
    if not re.search(_POSSIBLE_TAG_PATTERN, tag):
        return False
    words = [word for word in _split_words(tag.partition('{"')[0]) if word != "json"]
    letters = "".join(words)
    if letters == "amtp":  # A sample page has this tag too.
        return bool(re.match(_JSON_OR_EMPTY_BODY_PATTERN, body))
    if letters.startswith("amtp") and any(name.startswith(letters) for name in _GUARD_TAGS):
        return True  # The tag is truncated.
    if _is_similar(words, _GUARD_TAGS):
        return True

    # A tag with more words, such as `amtp-action title="x"`, is a guard only if its content is.
    if mentions_session_key(tag + body) and _contains_similar(words, ("amtpmeta",)):
        return True
    if not re.search(_GUARD_MENTION_PATTERN, tag + body):
        return False
    return _contains_similar(words, (*_ACTION_TAGS, "amtppagination"))


def find_trailing_guard_tag(text: str) -> str | None:
    """Return the letters of the guard's tag at the end of `text`, or None if there is none.

    Only letters are compared, and the tag may have either a typo or an inserted word.
    """
    if not re.search(_TAG_WORD_PATTERN, text.lower()):
        return None
    words = [word for word in _split_words(text) if word != "json"]
    letters = "".join(words)
    tags = (*_GUARD_TAGS, "amtpmeta")
    is_similar_to_any = _is_similar(words[-2:], tags)
    # An interrupted match may start at an earlier tag, so it is tried last.
    for tag in tags:
        if letters.endswith(tag) or (is_similar_to_any and _is_similar(words[-2:], (tag,))):
            return tag
    return next((tag for tag in tags if _ends_with_interrupted(letters, tag)), None)


def is_guard_json(tag: str, json_text: str) -> bool:
    """Return whether `json_text` has the content of a guard whose tag has the letters `tag`."""
    if tag == "amtpmeta":
        return mentions_session_key(json_text)
    return bool(re.search(_GUARD_MENTION_PATTERN, json_text))


def _ends_with_interrupted(letters: str, name: str) -> bool:
    """Return whether `letters` ends with `name`, apart from one run of letters inside it."""
    if not letters.endswith(name[-1]):
        return False
    window = letters[-(len(name) + _MAX_INSERTED_LETTER_COUNT) :]
    while name and window.endswith(name[-1]):
        name = name[:-1]
        window = window[:-1]
    return name in window


def _is_session_key(key: str) -> bool:
    if not re.search("(?i)req|ired", key):  # A quick filter: one typo leaves either part intact.
        return False
    words = _split_words(key)
    if _is_similar(words, ("sessionrequired",)):
        return True
    return bool(re.fullmatch(_SESSION_KEY_PATTERN, "".join(words)))


def _split_words(name: str) -> list[str]:
    """Split `name`, in camelCase or with any separators, into lower-case words."""
    spaced_name = re.sub("(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", name[:_MAX_NAME_LENGTH]))
    return re.findall(r"[^\W\d_]+", spaced_name.lower())


def _contains_similar(words: Sequence[str], names: tuple[str, ...]) -> bool:
    """Return whether `words` contain one of `names`, or two adjacent words that are similar."""
    letters = "".join(words)
    if any(name in letters for name in names):
        return True
    candidates = [words, *pairwise(words[:_MAX_FUZZY_WORD_COUNT])]
    return any(_is_similar(candidate, names) for candidate in candidates)


def _is_similar(words: Iterable[str], names: tuple[str, ...]) -> bool:
    """Return whether the joined `words` equal one of `names`, apart from one or two typos.

    This is symmetric-delete matching, because `difflib` is too slow for a large page.
    """
    word = "".join(words)
    if len(word) > _MAX_FUZZY_WORD_LENGTH:
        return False
    return not _delete_up_to_two_letters(names).isdisjoint(_delete_up_to_one_letter(word))


def _delete_up_to_one_letter(word: str) -> set[str]:
    return {word, *(word[:index] + word[index + 1 :] for index in range(len(word)))}


@cache
def _delete_up_to_two_letters(names: tuple[str, ...]) -> set[str]:
    variants: set[str] = set()
    for name in names:
        for shorter_name in _delete_up_to_one_letter(name):
            variants |= _delete_up_to_one_letter(shorter_name)
    return variants
