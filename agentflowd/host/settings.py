"""Reads the owner's settings. They lie outside every repository, so no task can change them."""

import difflib
import tomllib
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agentflowd.core.common import Refusal
from agentflowd.places import user_config

Model = TypeVar("Model", bound=BaseModel)


def read_settings(model: type[Model], name: str, if_missing: str = "") -> Model:
    """Without the file: a refusal that says `if_missing`, or else the defaults."""
    path = user_config() / f"{name}.toml"
    try:
        return model.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except FileNotFoundError:
        if not (cause := if_missing):
            return model()
    except ValidationError as error:
        cause = "; ".join(_fault(model, each) for each in error.errors())
    except (OSError, ValueError) as error:
        cause = str(error)
    raise Refusal(f"bad-{name}-settings", f"{path}: {cause}")


def _fault(model: type[BaseModel], error: ErrorDetails) -> str:
    """Never quotes a value, or a table's faulty key: it may be a token."""
    key = ".".join(map(str, error["loc"][: 1 if "[key]" in error["loc"] else None]))
    if error["type"] == "extra_forbidden":
        [nearest] = difflib.get_close_matches(key, model.model_fields, 1, 0)
        return f"unknown key {key!r}; the nearest is {nearest!r}"
    if error["type"] == "tuple_type":
        return f'{key}: write a list, as in {key} = ["…"]'
    return f"{key}: {error['msg']}"
