"""The naming styles of keys on the wire."""

import re
from typing import Literal, get_args

NamingStyle = Literal["camelCase", "snake_case", "kebab-case"]


def convert_name(snake_case_name: str, style: NamingStyle) -> str:
    """Convert `snake_case_name` to `style`."""
    if style == "snake_case":
        return snake_case_name
    if style == "kebab-case":
        return snake_case_name.replace("_", "-")
    first_word, *other_words = snake_case_name.split("_")
    return first_word + "".join(map(str.capitalize, other_words))


def list_spellings(snake_case_name: str) -> dict[str, NamingStyle]:
    """Return `snake_case_name` in each style, with that style."""
    return {convert_name(snake_case_name, style): style for style in get_args(NamingStyle)}


def to_snake_case(key: str) -> str:
    """Convert `key`, which is in any style, to snake_case. A key of one word stays as it is."""
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=\w)-(?=\w)", "_", key)
    return name.lower() if name != key else key
