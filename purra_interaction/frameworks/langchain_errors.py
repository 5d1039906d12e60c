"""Getting a tool's errors past LangChain's own handling, to our runner."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from pydantic import ValidationError

from purra_interaction.extras import needing

with needing("langchain", "The gate for LangChain and LangGraph"):
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool
    from langgraph.errors import GraphBubbleUp


class ToolRaised(GraphBubbleUp):
    """Carries a tool's error. `ToolNode` and retry middleware let this kind of exception pass."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def _carrying_errors() -> Iterator[None]:
    try:
        yield
    except GraphBubbleUp:
        raise
    except ValidationError as error:
        # ToolNode would blame the arguments and invite a retry, even if the tool's body raised it.
        # The inputs are left out, because they may be injected values.
        faults = error.json(include_input=False, include_context=False, include_url=False)
        raise ToolRaised(ValueError(f"Invalid {error.title}: {faults}")) from None
    except Exception as error:
        raise ToolRaised(error) from None


class Unhandled(BaseTool):
    """A tool whose errors reach our runner, which knows when the effect may have happened."""

    tool: BaseTool

    @classmethod
    def of(cls, tool: BaseTool) -> "Unhandled":
        return cls(tool=tool, **{name: getattr(tool, name) for name in BaseTool.model_fields})

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with _carrying_errors():
            return self.tool.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with _carrying_errors():
            return await self.tool.ainvoke(input, config, **kwargs)

    def _run(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("Use invoke or ainvoke.")
