"""Writes the published schemas again: `python -m tests.support.publish_schemas`."""

import json

from agentflowctl.starter import DATA
from agentflowd.core import schemas

if __name__ == "__main__":
    for kind in schemas.MODELS:
        text = json.dumps(schemas.schema(kind), indent=2)
        (DATA / "schemas" / f"{kind}.json").write_text(text + "\n")
