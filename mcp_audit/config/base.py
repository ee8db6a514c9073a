"""What every part of a config or policy file has in common."""

from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from mcp_audit.units import parse_duration, parse_size

Duration = Annotated[float, BeforeValidator(parse_duration)]
Size = Annotated[int, BeforeValidator(parse_size)]


def fold_key(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


class Section(BaseModel):
    """Keys and keywords may be in any letter case, an empty key means its default, an unknown one is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _as_people_write(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = {
            fold_key(field.alias or name): (field.alias or name, field)
            for name, field in cls.model_fields.items()
        }
        tidy: dict[Any, Any] = {}
        for key, value in data.items():
            if fold_key(key) not in fields:
                tidy[key] = value
                continue
            name, field = fields[fold_key(key)]
            if name in tidy:
                raise ValueError(f"{name} is given twice, in different spellings; keep one")
            if value is not None:
                tidy[name] = (
                    value.lower() if isinstance(value, str) and _is_keyword(field.annotation) else value
                )
        return tidy


def _is_keyword(annotation: Any) -> bool:
    kinds = [annotation] if get_origin(annotation) in (Literal, None) else get_args(annotation)
    return all(get_origin(kind) is Literal or kind is type(None) for kind in kinds)
