"""The configured language model, and the two jobs that it gets: repairs, and questions."""

import asyncio
import json
import logging
from typing import Any

import pydantic_ai
from pydantic import BaseModel, Field
from pydantic_ai import Agent, ModelRetry, UsageLimits, exceptions
from pydantic_ai.models import Model

from ods_engine import ErrorCode, OdsError
from ods_engine.features.agent import AgentAnswers
from ods_engine.features.editing import Editor, RepairTask, Replacement
from ods_mcp.arguments import Tool
from ods_mcp.tools import TOOLS

log = logging.getLogger(__name__)
pydantic_ai.BANNER_ENABLED = False

MAX_ANSWER_CHARS = 20_000
_CALLS_PER_STEP = 4
#: A model doesn't get to name a file to read.
_TAKE_PATHS = {"base_dir", "observed_file"}
_REPAIR = """You repair a dbt project. Make the smallest edit that mends the faults, in the files \
that are shown. Keep every column and every test. Each edit replaces text that occurs exactly once \
in its file. If you can't tell what was meant, propose no edit."""
_ASK = """You answer questions about one dbt project. Use the tools, and say only what they show. \
They know its models, columns, lineage, runs and plans, but none of its data."""


class _Edit(BaseModel):
    file: str = Field(description="Its path, as shown.")
    old: str = Field(description="Text that occurs exactly once in the file.")
    new: str


class _Proposal(BaseModel):
    """The edits that mend the faults."""

    explanation: str = Field(description="One sentence.")
    edits: list[_Edit] = Field(max_length=50)


class LanguageModel:
    """Calls the model of `[agent]`. All that it sends passes through the editor's `redact`."""

    def __init__(self, editor: Editor) -> None:
        self._config, self._env = editor.settings.values.agent, editor.settings.env
        self._redact = editor.redact

    def repair(self, task: RepairTask) -> str:
        """Has the model propose edits until one passes. Returns what it says, or why none did."""
        agent = Agent(output_type=_Proposal, instructions=_REPAIR, retries=self._config.max_steps)
        refusals: list[str] = []

        @agent.output_validator
        def reviewed(proposal: _Proposal) -> _Proposal:
            edits = [Replacement(each.file, each.old, each.new) for each in proposal.edits]
            if why := edits and task.check(edits):
                refusals.append(why)
                raise ModelRetry(self._redact(f"Refused: {why}"))
            return proposal

        try:
            said = str(self._run(agent, task.describe()).explanation)
        except OdsError as error:
            said = str(error)
        refused = f"; its last proposal was refused: {refusals[-1]}" if refusals else ""
        return said if task.accepted else f"the language model gave no repair: {said}{refused}"

    def ask(self, question: str, answers: AgentAnswers) -> tuple[str, list[str]]:
        """Answers a question. Also returns the names of the tools that the model called."""
        called: list[str] = []

        def offered(tool: type[Tool]) -> pydantic_ai.Tool[None]:
            def call(**arguments: Any) -> str:
                called.append(tool.name)
                try:
                    kept = {key: arguments[key] for key in arguments.keys() - _TAKE_PATHS}
                    warnings = answers.update()
                    found = tool.given(kept).answer(answers).model_dump(mode="json")
                    text = json.dumps(
                        {"note": warnings} | found if warnings else found, ensure_ascii=False
                    )
                except OdsError as error:
                    text = str(error)
                text = self._redact(text)
                is_long = len(text) > MAX_ANSWER_CHARS
                return f"{text[:MAX_ANSWER_CHARS]} [cut: ask for less]" if is_long else text

            listing = tool.listing()
            schema = listing.input_schema
            left_out = {"cursor", *_TAKE_PATHS}
            schema["properties"] = {
                k: v for k, v in schema["properties"].items() if k not in left_out
            }
            return pydantic_ai.Tool.from_schema(
                call, tool.name, listing.description, schema, sequential=True
            )

        usable = (
            t
            for t in TOOLS.values()
            if not any(f.is_required() for n, f in t.model_fields.items() if n in _TAKE_PATHS)
        )
        agent = Agent(instructions=_ASK, tools=list(map(offered, usable)))
        return str(self._run(agent, question)), called

    def _run(self, agent: Agent[None, Any], prompt: str) -> Any:
        config = self._config
        limits = UsageLimits(
            request_limit=config.max_steps, tool_calls_limit=config.max_steps * _CALLS_PER_STEP
        )

        # `timeout` alone starts anew with each byte that comes, and with each retry.
        secs = config.timeout_secs
        settings = pydantic_ai.ModelSettings(timeout=secs, request_timeout=secs)
        try:
            text, model = self._redact(prompt), self._model()
            run = agent.run(text, model=model, model_settings=settings, usage_limits=limits)
            return asyncio.run(run).output
        except OdsError:
            raise
        except Exception as error:
            log.debug("the language model failed here", exc_info=error)
            raise self._failure(error) from error

    def _model(self) -> Model | str:
        config = self._config
        assert config.model is not None
        if config.base_url is None:
            return config.model
        from openai import AsyncOpenAI
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        # With no key of its own, the client would send OPENAI_API_KEY to that server.
        key = config.api_key.resolve(self._env) if config.api_key else "none"
        client = AsyncOpenAI(base_url=config.base_url, api_key=key, max_retries=0)
        return OpenAIChatModel(config.model, provider=OpenAIProvider(openai_client=client))

    def _failure(self, error: Exception) -> OdsError:
        hint = "check `[agent]` in ods.toml, and that the model's server is up"
        if isinstance(error, exceptions.UsageLimitExceeded | exceptions.OutputRetriesExceeded):
            why, hint = f"didn't finish in {self._config.max_steps} steps", "raise agent.max_steps"
        elif isinstance(error, exceptions.ModelHTTPError):
            why = f"answered with HTTP status {error.status_code}"
        elif isinstance(error, exceptions.ModelConnectionError | exceptions.ModelRequestTimeout):
            why = "can't be reached, or took too long"
        elif isinstance(error, exceptions.UserError | ImportError | ValueError):
            why = f"can't be used: {self._redact(str(error))[:300]}"
        else:
            why = f"gave no usable answer ({type(error).__name__})"
        return OdsError(
            ErrorCode.LANGUAGE_MODEL_FAILED, f"the model `{self._config.model}` {why}", hint
        )
