"""A model's keys as words. They come from the model itself, so that none can be left out."""

from collections.abc import Collection, Iterator

from pydantic import BaseModel


def terms(
    model: BaseModel, *, but: Collection[str] = (), defaults: bool = False
) -> Iterator[tuple[str, object]]:
    """Each key as a file spells it, with its value. An empty default says nothing."""
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        is_default = value == field.get_default(call_default_factory=True)
        if name not in but and (not is_default or (defaults and value)):
            yield field.alias or name, value


def phrase(model: BaseModel, *, but: Collection[str] = (), defaults: bool = False) -> str:
    found = terms(model, but=but, defaults=defaults)
    return "; ".join(f"{key} {words(value)}" for key, value in found)


def words(value: object) -> str:
    match value:
        case BaseModel():
            return f"({phrase(value, defaults=True)})"
        case dict():
            return ", ".join(f"{key} {words(each)}" for key, each in value.items())
        case tuple() | list():
            return ", ".join(map(words, value)) or "none"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.12g}"
    return "none" if value is None else str(value)
