"""The tools that act only on the journal: asking, and keeping a plan."""

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.questions.question import QUESTIONS_SCHEMA
from purra_interaction.domain.questions.shapes import questions_in
from purra_interaction.domain.rules.review import PLAN_TOOL, Review
from purra_interaction.runtime.tools.lenient import read_leniently
from purra_interaction.runtime.tools.tool import Tool

PLAN_STEPS = 100

PLANNING = {
    "planned": (
        "Before you use any tool but ask_user, call submit_plan with the steps that you will take. "
        "Then work through them, and call complete_step after each. You may submit a new plan."
    ),
    "auto": (
        "If the task has several steps, or a tool says that it needs a plan, call submit_plan. "
        "Then work through the steps, and call complete_step after each. You may submit a new plan."
    ),
}


def sole_argument(arguments: Json, name: str) -> object:
    if arguments.keys() != {name}:
        raise ValueError(f"give one argument, {name}")
    return arguments[name]


def one_parameter(name: str, schema: Json) -> Json:
    properties = {name: schema}
    return {
        "type": "object",
        "properties": properties,
        "required": [name],
        "additionalProperties": False,
    }


class AskUser(Tool):
    def __init__(self) -> None:
        about = (
            "Ask the person for information that you need and cannot find out. "
            "Their answers are this call's result. Put related questions in one call."
        )
        super().__init__("ask_user", about, QUESTIONS_SCHEMA)

    def _review(self, arguments: Json) -> Review:
        questions = questions_in(arguments)
        return Review("question", arguments, questions=[q.to_json() for q in questions])


class SubmitPlan(Tool):
    def __init__(self, gated: bool) -> None:
        step = {"type": "string", "pattern": r"\S"}
        steps = {"type": "array", "items": step, "minItems": 1, "maxItems": PLAN_STEPS}
        about = "Submit your plan as a list of short steps, or replace it with a new one."
        super().__init__(PLAN_TOOL, about, one_parameter("steps", steps))
        self._gated = gated

    def _review(self, arguments: Json) -> Review:
        arguments = read_leniently(arguments, self.spec.parameters)
        steps = sole_argument(arguments, "steps")
        if not isinstance(steps, list) or not 1 <= len(steps) <= PLAN_STEPS:
            raise ValueError(f"steps must be a list of 1 to {PLAN_STEPS} strings")
        if not all(isinstance(step, str) and step.strip() for step in steps):
            raise ValueError("each step must be a string that is not blank")
        return Review("plan", arguments, gated=self._gated)


class CompleteStep(Tool):
    def __init__(self) -> None:
        step = {"type": "integer", "description": "The step's number, counted from 1."}
        super().__init__(
            "complete_step", "Mark a step of the plan as done.", one_parameter("step", step)
        )

    def _review(self, arguments: Json) -> Review:
        arguments = read_leniently(arguments, self.spec.parameters)
        if type(sole_argument(arguments, "step")) is not int:
            raise ValueError("step must be a whole number")
        return Review("step", arguments)


ask_user: Tool = AskUser()
