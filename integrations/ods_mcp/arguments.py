"""What every tool shares: its arguments as a model, their schema, and their errors."""

import inspect
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from mcp import types
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from ods_engine import ErrorCode, OdsError
from ods_engine.features.agent import AgentAnswers
from ods_engine.toolkit import listed, near_matches

MAX_TEXT_CHARS = 2000
MAX_LIST_ITEMS = 200

Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT_CHARS, pattern=r"^[^\x00]*$")]
#: Agents often pass one name where a list is due.
ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Texts = Annotated[list[Text], Field(max_length=MAX_LIST_ITEMS), ONE_OR_MANY]


class _PlainSchema(GenerateJsonSchema):
    """As few words as will do: an agent reads every schema, and some clients refuse `anyOf`."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if value not in (None, [])}

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {"type": "string"}


class Tool(BaseModel):
    """One MCP tool.

    A subclass's fields are the tool's arguments, and its docstring is what an agent reads.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)
    name: ClassVar[str]
    title: ClassVar[str]

    cursor: Annotated[str, Field(max_length=MAX_TEXT_CHARS)] | None = Field(
        None, description="`page.next_cursor` of the last answer, with the same arguments."
    )

    @abstractmethod
    def answer(self, answers: AgentAnswers) -> BaseModel:
        """Asks the engine, with these arguments."""

    @classmethod
    def listing(cls) -> types.Tool:
        """Describes the tool for `tools/list`."""
        schema = cls.model_json_schema(schema_generator=_PlainSchema)
        del schema["title"], schema["description"]
        schema["properties"]["cursor"] = schema["properties"].pop("cursor")
        return types.Tool(
            name=cls.name,
            title=cls.title,
            description=" ".join((inspect.getdoc(cls) or "").split()),
            input_schema=schema,
            annotations=types.ToolAnnotations(
                title=cls.title,
                read_only_hint=True,
                destructive_hint=False,
                idempotent_hint=True,
                open_world_hint=False,
            ),
        )

    @classmethod
    def given(cls, arguments: Mapping[str, Any]) -> Self:
        """Validates a call's arguments. Null stands for an argument that was left out."""
        try:
            return cls.model_validate({k: v for k, v in arguments.items() if v is not None})
        except ValidationError as error:
            faults = [_fault(each["loc"], each["type"], each["msg"]) for each in error.errors()]
            raise OdsError(
                ErrorCode.STATE_INPUT,
                f"bad arguments for {cls.name}: {listed(faults, 5)}",
                f"it takes {', '.join(cls.listing().input_schema['properties'])}",
            ) from None


def _fault(place: tuple[str | int, ...], kind: str, message: str) -> str:
    wording = {
        "missing": "is required",
        "extra_forbidden": "is not an argument",
        "string_pattern_mismatch": "holds a null character",
    }
    fault = wording.get(kind) or f"is wrong ({message[0].lower()}{message[1:]})"
    return f"`{'.'.join(map(str, place))[:80]}` {fault}"


def unknown(kind: str, name: str, known: Iterable[str]) -> OdsError:
    """Makes the error for a tool, a resource or a prompt that the server doesn't have."""
    name, names = name[:MAX_TEXT_CHARS], list(known)
    close = near_matches(name, names)
    hint = f"did you mean {', '.join(close)}?" if close else f"use one of {', '.join(names)}"
    return OdsError(ErrorCode.UNKNOWN_NAME, f"there is no {kind} `{name}`", hint)
