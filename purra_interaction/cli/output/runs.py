"""Runs: as rows, and in full."""

from collections.abc import Sequence

from purra_interaction.cli.output.tables import fields, table
from purra_interaction.domain.types.runs import PlanStep, RunInfo
from purra_interaction.presentation import budgets, formatting


def run_table(runs: Sequence[RunInfo]) -> list[str]:
    scoped = any(run.scope != "default" for run in runs)
    priced = any(run.usage.cost_usd is not None for run in runs)
    labelled = any(run.labels for run in runs)
    rows = [
        {
            "ID": run.id,
            "STATUS": _status(run),
            "AGE": formatting.age(run.created_at),
            "TOKENS": f"{run.usage.total_tokens:,}",
            **({"COST": formatting.cost_text(run.usage)} if priced else {}),
            **({"SCOPE": run.scope} if scoped else {}),
            "AGENT": str(run.preset),
            "PROMPT": run.title,
            **({"LABELS": formatting.labels_text(run.labels)} if labelled else {}),
        }
        for run in runs
    ]
    return table(rows, elastic=("SCOPE", "AGENT", "PROMPT"), movable=["LABELS"])


def run_page(run: RunInfo, agent_path: Sequence[str], value: object) -> list[str]:
    uncertain = [formatting.call_text(call.name, call.arguments) for call in run.uncertain_calls]
    return fields(
        [
            ("Run", run.id),
            ("Status", _status(run)),
            (
                "Model",
                formatting.outage_text(run.error_kind, run.retry_at) if run.retry_at else None,
            ),
            ("Reason", budgets.reworded(run.reason or "")),
            ("Scope", run.scope),
            ("Agent", None if formatting.is_call(run) else str(run.preset)),
            ("Path", formatting.path_text(agent_path)),
            ("Parent", run.parent_run_id),
            ("Conversation", run.conversation),
            ("Call" if formatting.is_call(run) else "Prompt", run.title),
            ("Labels", formatting.labels_text(run.labels)),
            ("Value", None if value is None else formatting.json_text(value)),
            ("Started", formatting.when(run.created_at)),
            ("Ended", formatting.when(run.ended_at)),
            ("Deadline", formatting.when(run.deadline)),
            ("Usage", formatting.usage_text(run.usage)),
            ("Active", f"{run.active_time.total_seconds():,.2f} s"),
            ("Budgets", budgets.limits_text(run.budgets)),
            ("Plan", plan_text(run.plan)),
            ("Uncertain", "\n".join(uncertain)),
        ]
    )


def plan_text(steps: Sequence[PlanStep]) -> str:
    # A step's later lines are indented, so that none can pass for another step.
    lines = (f"[{'x' if s.done else ' '}] {n}. {s.text}" for n, s in enumerate(steps, 1))
    return "\n".join(line.replace("\n", "\n       ") for line in lines)


def _status(run: RunInfo) -> str:
    if run.status == "failed" and run.error_kind not in (None, "other"):
        return f"failed ({run.error_kind})"
    return formatting.status_text(run)
