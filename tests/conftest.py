import pytest
from hypothesis import HealthCheck, settings

from agentproto.kit import warmup

# Or most tests would end before their types got speed-ups. `make test-plain` runs without any.
warmup.WARM_UP_VALUE_COUNT = 0

pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
