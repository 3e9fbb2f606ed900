"""Which cluster. The owner says so outside every repository, so no task can change it."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError, field_validator

from agentflowd.core.base import Refusal, Value
from agentflowd.places import user_config

Resources = Annotated[
    dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]], Field(min_length=1)
]


class Settings(Value):
    address: str
    worker: Resources = Field({"CPU": 1})
    check: Resources = Field({"CPU": 1})

    @field_validator("address")
    @classmethod
    def _is_host_and_port(cls, address: str) -> str:
        host, _, port = address.rpartition(":")
        if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 1 << 16:
            raise ValueError("write the head's HOST:PORT, as given to `ray start --address`")
        return address


def settings_path() -> Path:
    return user_config() / "ray.toml"


def read_settings() -> Settings:
    try:
        return Settings.model_validate(tomllib.loads(settings_path().read_text("utf-8-sig")))
    except FileNotFoundError:
        cause = 'No cluster is named: write `address = "HOST:PORT"` there.'
    except ValidationError as error:
        cause = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    except (OSError, ValueError) as error:
        cause = str(error)
    raise Refusal("bad-ray-settings", f"{settings_path()}: {cause}")
