import pytest

from agentproto.kit import api, builder, declare, warmup
from agentproto.kit.validators import codecs


@pytest.fixture(params=["plain", "sped up"])
def with_and_without_speedups(request, monkeypatch):
    """Run a test once with the validators alone, and once with speed-ups from the start."""

    def reset_speedups():
        api._ADAPTERS_BY_TYPE.clear()
        api._ADAPTERS_BY_ID.clear()
        for cached_function in (
            codecs.find_builtin_codec,
            builder._build_derived_validator,
            builder._find_class_validator,
        ):
            cached_function.cache_clear()
        for cls in vars(request.module).values():
            if isinstance(cls, type) and "_kit_validator" in vars(cls):
                declare._install_operations(cls)

    if request.param == "plain":
        monkeypatch.setattr(warmup, "_count_values", lambda values: -1)
        reset_speedups()
    yield
    if request.param == "plain":
        reset_speedups()
