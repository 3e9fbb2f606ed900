"""Where notifications go. The owner says so outside every repository, so no task can change it."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AnyHttpUrl, Field, StringConstraints, ValidationError

from agentflowd.core.base import Refusal, Value
from agentflowd.core.facts import NoticeKind
from agentflowd.core.fields import Duration
from agentflowd.places import user_config

HeaderText = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -~]+$")]


class NotifySettings(Value):
    on: tuple[NoticeKind, ...] = ("request", "halt", "completion")
    desktop: bool = False
    webhook: AnyHttpUrl | None = None
    webhook_format: Literal["json", "slack", "text"] = "json"
    webhook_headers: dict[HeaderText, HeaderText] = Field(default_factory=dict)
    command: tuple[str, ...] = ()
    timeout: Annotated[Duration, Field(le=300)] = 20


def settings_path() -> Path:
    return user_config() / "notify.toml"


def read_settings() -> NotifySettings:
    """Read for each notice, so that a change needs no restart."""
    path = settings_path()
    try:
        return NotifySettings.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except FileNotFoundError:
        return NotifySettings()
    except ValidationError as error:
        cause = "; ".join(_fault(e["loc"][0], e["type"], e["msg"]) for e in error.errors())
    except (OSError, ValueError) as error:
        cause = str(error)
    raise Refusal("bad-notify-settings", f"{path}: {cause}")


def _fault(key: int | str, kind: str, message: str) -> str:
    """Never quotes a value: it may be a token."""
    if kind == "extra_forbidden":
        [nearest] = difflib.get_close_matches(str(key), NotifySettings.model_fields, 1, 0)
        return f"unknown key {key!r}; the nearest is {nearest!r}"
    if kind == "tuple_type":
        return f'{key}: write a list, as in {key} = ["…"]'
    return f"{key}: {message}"
