import sys
from pathlib import Path
from types import ModuleType

_models = ModuleType(f"{__package__}.postponed_models")
_models.__package__ = __package__
sys.modules[_models.__name__] = _models
_source = Path(__file__).with_name("test_models.py").read_text(encoding="utf-8")
exec(
    compile(f"from __future__ import annotations\n{_source}", __file__, "exec", optimize=0),
    vars(_models),
)

globals().update({name: test for name, test in vars(_models).items() if name.startswith("test_")})


def test_the_annotations_were_postponed():
    assert _models.Span.__annotations__["end"] == "int"
