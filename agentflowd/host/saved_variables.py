"""The variables that `service install` saved: a service inherits nothing from a shell."""

import os
import time

from pydantic import TypeAdapter, ValidationError

from agentflowd.core.common import Refusal
from agentflowd.core.model.field_types import VariableName
from agentflowd.places import Home


def service_name() -> str | None:
    """The service that started this daemon, if one did."""
    return os.environ.get("AGENTFLOW_SERVICE")


def load_variables(home: Home) -> None:
    """Read here, not by the service manager, which would show the values to any process."""
    path = home.state / "variables.json"
    if not service_name() or not path.exists():
        return
    try:
        os.environ.update(TypeAdapter(dict[VariableName, str]).validate_json(path.read_bytes()))
    except (ValidationError, ValueError):
        # Without pydantic's message, which quotes the values.
        raise Refusal(
            "bad-variables",
            f'{path} must be a JSON object such as {{"NAME": "value"}}. Mend it, or delete it and '
            "run `agentflowctl service install` again.",
        ) from None
    time.tzset()  # TZ may be among them.
