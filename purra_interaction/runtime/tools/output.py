"""The tool by which a model gives the typed result of an agent that has an `output_type`."""

import inspect
import re
from contextlib import suppress
from typing import Any

from purra_interaction.base.jsontext import Json, dumps, loads, loads_strict
from purra_interaction.domain.journal.state import OUTPUT_TOOL
from purra_interaction.domain.rules.review import Review
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.tools.context import ToolContext
from purra_interaction.runtime.tools.signature import Signature
from purra_interaction.runtime.tools.tool import Tool

_ABOUT = "Give your final answer, and so end the task. Call it alone, once all else is done."
_FENCE = re.compile(r"```\w*\n(.*)```", re.DOTALL)


class OutputTool(Tool):
    """A type with fields has those as its parameters. Any other is one parameter, `value`."""

    def __init__(self, output_type: Any) -> None:
        def final_result(value: object) -> None: ...

        value = inspect.Parameter("value", inspect.Parameter.KEYWORD_ONLY, annotation=output_type)
        vars(final_result)["__signature__"] = inspect.Signature([value])
        final_result.__annotations__ = {"value": output_type}
        try:
            self._signature = Signature(final_result, ToolContext)
        except InvalidArgument as error:
            raise InvalidArgument(
                f"`output_type` must be a type that pydantic validates, not {output_type!r}."
            ) from error
        schema = self._signature.schema
        name = schema["properties"]["value"].get("$ref", "").rpartition("/")[2]
        own = schema.get("$defs", {}).get(name, {})
        self._is_wrapped = "properties" not in own
        if not self._is_wrapped:
            used = {k: v for k, v in schema["$defs"].items() if k != name or _recurs(name, schema)}
            schema = own | ({"$defs": used} if used else {})
        super().__init__(OUTPUT_TOOL, _ABOUT, schema)

    def value_of(self, output: str) -> Any:
        """The stored result, as its type."""
        return self._signature.arguments.values({"value": loads(output)})["value"]

    def review_text(self, text: str) -> Review:
        """Some models write the result in their reply, instead of calling the tool.

        The first reading that is valid is taken. With none, the first's fault is raised.
        """
        faults = []
        for arguments in self._readings(text.strip()):
            try:
                return self._review(arguments)
            except ValueError as fault:
                faults.append(fault)
        raise faults[0] if faults else ValueError("it is not a JSON object")

    def _readings(self, text: str) -> list[Json]:
        """The text as the tool's arguments, as a JSON value, and as it is."""
        values: list[object] = [text]
        with suppress(ValueError):
            fenced = _FENCE.fullmatch(text)
            values.insert(0, loads_strict(fenced[1] if fenced else text))
        objects = [value for value in values if isinstance(value, dict)]
        if not self._is_wrapped:
            return objects
        whole = [each for each in objects if each.keys() == {"value"}]
        return [*whole, *({"value": value} for value in values)]

    def _review(self, arguments: Json) -> Review:
        valid = self._signature.arguments.normalise(
            arguments if self._is_wrapped else {"value": arguments}
        )
        return Review("output", arguments, output=dumps(valid["value"]))


def _recurs(name: str, schema: Json) -> bool:
    return f'"#/$defs/{name}"' in dumps(schema["$defs"])
