"""Which cluster, and what a worker and a check need of it."""

from typing import Annotated

from pydantic import Field, field_validator

from agentflowd.core.common import Value
from agentflowd.host.settings import read_settings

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


def ray_settings() -> Settings:
    advice = 'No cluster is named: write `address = "HOST:PORT"` there.'
    return read_settings(Settings, "ray", advice)
