"""What every rule shares: the base model, digests, prose and the refusal."""

import hashlib
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    WrapSerializer,
)


class Refusal(Exception):
    """A request that changed nothing. The message gives the cause and, where it can, the fix."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class Value(BaseModel):
    # Building validators at first use keeps the daemon's start short.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, validate_by_name=True)


def digest(content: bytes | str | BaseModel) -> str:
    if isinstance(content, BaseModel):
        # Without defaults, so that a key added in a later release changes no stored digest.
        content = content.model_dump_json(exclude_defaults=True)
    if isinstance(content, str):
        content = content.encode()
    return "sha256:" + hashlib.sha256(content).hexdigest()


def _stow(value: Any, serialize: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    plain = serialize(value)
    return info.context.stow(plain) if info.context and plain else plain


def _fetch(value: Any, info: ValidationInfo) -> Any:
    return info.context.fetch(value) if info.context and value else value


# Marks a field that holds prose. The journal passes its blob store as pydantic's context, and the
# record then carries only a digest; everywhere else the field is its plain value.
IN_BLOB = (WrapSerializer(_stow), BeforeValidator(_fetch))
Prose = Annotated[str, *IN_BLOB]
