"""The JSON Schemas of the three files that people and workers write."""

from typing import Any

from pydantic import BaseModel

from agentflowd.core.model import Plan, Policy
from agentflowd.core.model.worker_result import Result

MODELS: dict[str, type[BaseModel]] = {"plan": Plan, "policy": Policy, "result": Result}


def schema(kind: str, providers: tuple[str, ...]) -> dict[str, Any]:
    found = MODELS[kind].model_json_schema()
    if kind == "policy":
        found["$defs"]["Route"]["properties"]["provider"]["enum"] = list(providers)
    if kind == "result":  # What `results.parse` takes beyond the model.
        findings = found["properties"]["findings"]
        findings["items"] = {"anyOf": [findings["items"], {"type": "string"}]}
        found["description"] = "A worker's result.json."
    for table in (found, *found["$defs"].values()):
        for key, shape in table["properties"].items():
            shape.pop("title", None)
            if kind == "result" and key not in table.get("required", ()):
                table["properties"][key] = {"anyOf": [shape, {"type": "null"}]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | found
