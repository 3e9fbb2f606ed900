import pytest

from agentflowd.core.model import Policy
from agentflowd.core.plans.validation import policy_faults
from agentflowd.providers import RULES
from tests.simulation import by_hand


@pytest.mark.parametrize("key", ["env", "hosted_env"])
def test_the_sandboxs_variables_cannot_override_a_route_either(key):
    def faults(name):
        policy = {"routes": {"coding": by_hand.ROUTE}, "sandbox": {key: [name]}}
        return list(policy_faults(Policy.model_validate(policy), RULES))

    [fault] = faults("CLAUDE_CODE_EFFORT_LEVEL")

    assert f"sandbox.{key}: CLAUDE_CODE_EFFORT_LEVEL" in fault
    assert not faults("DATABASE_URL")
