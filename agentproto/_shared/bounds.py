"""The optional bounds of AMTP parameters and of form fields."""

from collections.abc import Iterator


def find_bound_violations(
    size: float, minimum: float | None, maximum: float | None, unit: str
) -> Iterator[str]:
    """Yield a message for each bound that `size` violates. `unit` follows the bound in it."""
    if minimum is not None and size < minimum:
        yield f"expected at least {minimum}{unit}"
    if maximum is not None and size > maximum:
        yield f"expected at most {maximum}{unit}"
