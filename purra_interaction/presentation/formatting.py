"""Formatting of counts, times, calls and decisions, shared by the terminal and the web pages."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from purra_interaction.base.jsontext import Json, dumps, paired
from purra_interaction.domain.questions.question import Question
from purra_interaction.domain.types.attachments import AttachmentInfo
from purra_interaction.domain.types.messages import Usage
from purra_interaction.domain.types.requests import Call, Decision
from purra_interaction.domain.types.runs import CALL_PRESET, PlanStep, RunInfo

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))
# By the verb, or for a call whose effect was unknown, by the outcome.
_PAST = {
    "answer": "answered",
    "approve": "approved",
    "deny": "denied",
    "done": "confirmed as done",
    "retry": "allowed to run again",
    "fail": "given up",
}
BUDGETS = {
    "max_generation_tokens": "output tokens",
    "max_total_tokens": "tokens",
    "max_model_calls": "model calls",
    "max_tool_calls": "tool calls",
    "max_requests": "questions and approvals",
    "max_active_time": "working time",
    "max_cost_usd": "money",
}
REMEMBERED = {"run": "for the rest of the run", "always": "from now on"}
_UNUSUAL = re.compile(r"[^\n -~]")
_UNSAFE_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_JOINERS = "\u200c\u200d"  # Persian and emoji are spelled with them
BLOCKED_ADVICE = (
    "No worker can continue it. `purra check APP` says what the code lacks, "
    "and `purra move APP` moves the run to that code."
)
CALL_IS_READY = "It goes on when the program that made this call repeats it. No worker takes it up."
TURN_IS_QUEUED = "It begins when the earlier turns of its conversation have ended."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clipped(text: str, most: int | None) -> str:
    if most is None or len(text) <= most:
        return text
    return f"{text[:most]}... ({count(len(text) - most, 'more character')})"


def age(moment: datetime) -> str:
    """The time from now."""
    return duration_text(abs(datetime.now(UTC) - moment))


def duration_text(duration: timedelta) -> str:
    """In the largest unit that gives at least 2: "90m", but "3h"."""
    seconds = duration.total_seconds()
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{int(seconds / size)}{unit}"


def when(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    distance = f"in {age(moment)}" if moment > datetime.now(UTC) else f"{age(moment)} ago"
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC ({distance})"


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def call_text(name: str, arguments: Json) -> str:
    return f"{name}({assignments(arguments)})"


def path_text(agent_path: Sequence[str]) -> str:
    """Empty for a `store.call`, which no agent made."""
    return "" if tuple(agent_path) == (CALL_PRESET.id,) else " > ".join(agent_path)


def risk_text(risk: str) -> str:
    """Empty for "low": that is the default of a tool that names no risk, even one that pays."""
    return {"high": "HIGH RISK", "medium": "medium risk"}.get(risk, "")


def permission_text(allowed_by: str) -> str:
    """What let a gated call start. Anything but these two words is a grant's id."""
    words = {"approval": "approved", "run": "allowed for this run"}
    return words.get(allowed_by, f"allowed by {allowed_by}")


def assignments(values: Json) -> str:
    """`name=value` pairs. Values and odd names are quoted, so that one cannot look like two."""
    return ", ".join(
        f"{name if name.isidentifier() else json_text(name)}={json_text(value)}"
        for name, value in values.items()
    )


def labels_text(labels: Mapping[str, str]) -> str:
    """`name=value` pairs. Odd names and values are quoted, so that one cannot look like two."""

    def word(text: str) -> str:
        return text if re.fullmatch(r"[\w.:/@+-]+", text) else json_text(text)

    return ", ".join(f"{word(name)}={word(value)}" for name, value in labels.items())


def choice_text(question: Question, choice: str) -> str:
    """The choice, followed by its description if it has one."""
    description = question.descriptions.get(choice)
    return f"{choice} — {description}" if description else choice


def described_choices(question: Question) -> list[str]:
    """Every choice with its description, or nothing if the question describes none."""
    choices = question.choices if question.descriptions else ()
    return [choice_text(question, choice) for choice in choices]


def answer_text(value: object) -> str:
    if value is None:
        return "(skipped)"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else str(value)


def attachment_text(attachment: AttachmentInfo) -> str:
    return f"{attachment.media_type}, {attachment.size:,} bytes"


def tokens_text(usage: Usage) -> str:
    about = "about " if usage.estimated else ""
    return f"{about}{count(usage.input_tokens, 'token')} in, {usage.output_tokens:,} out"


def cost_text(usage: Usage) -> str:
    """Empty if the cost is not known."""
    if (cost := usage.cost_usd) is None:
        return ""
    if 0 < cost < 1:
        return f"${cost:.4f}" if cost >= 0.0001 else "<$0.0001"
    return f"${cost:,.2f}"


def amount_text(budget: str, value: float) -> str:
    """An amount of a budget, in that budget's unit."""
    if budget == "max_cost_usd":
        return cost_text(Usage(cost_usd=value))
    return f"{round(value, 1):.10g}s" if budget == "max_active_time" else f"{value:,.0f}"


def extension_text(amounts: Json) -> str:
    return " and ".join(
        f"{amount_text(budget, added)} to the limit on {BUDGETS[budget]}"
        for budget, added in amounts.items()
    )


def usage_text(usage: Usage) -> str:
    calls = f"{count(usage.model_calls, 'model call')}, {count(usage.tool_calls, 'tool call')}"
    return ", ".join(filter(None, (calls, tokens_text(usage), cost_text(usage))))


def status_text(run: RunInfo) -> str:
    """The run's status, or a more exact word for a `ready` run that no worker will take now."""
    if run.blocked:
        return "blocked"
    if run.status != "ready":
        return run.status
    return "queued" if run.queued else "parked" if run.retry_at else "ready"


def outage_cause(kind: str | None) -> str:
    return "rate-limited" if kind == "rate_limit" else "unavailable"


def outage_text(kind: str | None, retry_at: datetime) -> str:
    return f"{outage_cause(kind)}; next try at {retry_at:%Y-%m-%d %H:%M:%S} UTC"


def compaction_text(clipped_to: int | None) -> str:
    if clipped_to is None:
        return "the model now sees a summary in place of older messages"
    return f"the model now sees long results cut to {count(clipped_to, 'character')}"


def repeats_text(call: Call) -> str:
    """Empty unless the run has made this very call before."""
    if not call.repeats:
        return ""
    return (
        f"This repeats {count(call.repeats, 'earlier call')} of the run, with the same arguments."
    )


def decision_text(
    decision: Decision, by: str | None, answers: Json | None = None, call: Call | None = None
) -> str:
    """A decision in one line. `call` is the call as the model made it, before any edit."""
    details = [
        answers and assignments(answers),
        decision.result and f"result {json_text(decision.result)}",
        decision.reason and f"reason {json_text(decision.reason)}",
        decision.remember and f"allowed {REMEMBERED[decision.remember]}",
        decision.arguments and edit_text(call.arguments if call else {}, decision.arguments),
        decision.extend and f"adding {extension_text(decision.extend)}",
    ]
    said = "; ".join(str(detail) for detail in details if detail)
    return (
        _PAST[decision.outcome or decision.verb]
        + (f" by {by}" if by else "")
        + (f": {said}" if said else "")
    )


def edit_text(before: Json, after: Json) -> str:
    """Both versions of each argument that differs."""
    # Compared as JSON, since to Python 1 and True are equal.
    new = {k: v for k, v in after.items() if k not in before or dumps(before[k]) != dumps(v)}
    old = {name: before[name] for name in new if name in before}
    return f"changed {assignments(old) or 'nothing'} to {assignments(new)}"


def proposed_plan(call: Call) -> list[PlanStep]:
    """The steps, if the call submits a plan and holds nothing else."""
    steps = call.arguments.get("steps")
    if (
        (call.name, call.risk) != ("submit_plan", "low")
        or len(call.arguments) != 1
        or not isinstance(steps, list)
    ):
        return []
    texts = all(isinstance(step, str) for step in steps)
    return [PlanStep(text=step, done=False) for step in steps] if texts else []


def visible(text: str) -> str:
    """Escape control and invisible characters, which could disguise the text. Keeps newlines."""
    return _UNUSUAL.sub(_spelled_out, paired(text).replace("\r\n", "\n"))


def _spelled_out(found: re.Match[str]) -> str:
    character = found[0]
    if character in "\t" + _JOINERS or unicodedata.category(character) not in _UNSAFE_CATEGORIES:
        return character
    return character.encode("unicode_escape").decode()


def is_call(run: RunInfo) -> bool:
    """Whether the run is one `store.call`, with no agent, prompt or model."""
    return run.preset == CALL_PRESET
