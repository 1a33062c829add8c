"""Hypothesis strategies: JSON, any Python value, and valid messages with one mutation."""

import copy

from hypothesis import strategies as st

SPECIAL_CHARACTERS = ' \t\n\x00\x1f\x7f\x85\xa0\u2028\ufeff\ud800"\\/.:é🎉a0'
texts = st.text(st.sampled_from(SPECIAL_CHARACTERS), max_size=6) | st.text(max_size=6)
_scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
json_values = st.recursive(
    _scalars | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
python_values = st.recursive(
    json_values
    | st.floats()
    | st.binary(max_size=3)
    | st.sampled_from([object(), int, 1j, 10**400]),
    lambda inner: st.tuples(inner) | st.dictionaries(_scalars | texts, inner, max_size=2),
    max_leaves=3,
)


@st.composite
def mutate_json(draw, value):
    """Draw a copy of the decoded JSON `value` with one nested value removed, replaced or added."""
    root = [copy.deepcopy(value)]
    parent = root
    key = 0
    while isinstance(parent[key], dict | list) and parent[key] and draw(st.integers(0, 4)):
        parent = parent[key]
        key = draw(
            st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent)))
        )
    mutation = draw(st.sampled_from(["replace", "extend", "extend", "remove"]))
    if mutation == "remove" and parent is not root:
        del parent[key]
    elif mutation == "extend" and isinstance(parent[key], str):
        parent[key] += draw(texts)
    elif mutation == "extend" and isinstance(parent[key], dict):
        parent[key][draw(texts)] = draw(json_values)
    else:
        parent[key] = draw(python_values)
    return root[0]
