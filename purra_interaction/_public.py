"""The names that the package exports. Each is promised for good."""

from purra_interaction._pickles import publish
from purra_interaction.api.agent import Agent
from purra_interaction.api.open import PostgresClarification, SqliteClarification, open_store
from purra_interaction.api.run import Run
from purra_interaction.api.store import ClarificationStore
from purra_interaction.api.worker import Worker
from purra_interaction.api.workflow import ClarificationSnapshot, ClarificationWorkflow
from purra_interaction.domain.questions.question import Ask, Question
from purra_interaction.domain.types.approvals import Approval, Escalation, Vote
from purra_interaction.domain.types.attachments import Attachment, AttachmentInfo
from purra_interaction.domain.types.audit import AuditRecord
from purra_interaction.domain.types.budgets import Budgets
from purra_interaction.domain.types.events import (
    BudgetWarning,
    Event,
    HistoryCompacted,
    ModelDeferred,
    ModelFinished,
    ModelStarted,
    PlanChanged,
    RequestEnded,
    RequestEscalated,
    RequestOpened,
    RequestReminded,
    RequestSettled,
    RequestVoted,
    RunMoved,
    RunStarted,
    StatusChanged,
    TextDelta,
    ToolFinished,
    ToolStarted,
    ToolSuspended,
    TurnDequeued,
)
from purra_interaction.domain.types.messages import (
    Message,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)
from purra_interaction.domain.types.notifications import Delivery, Notification, Receiver
from purra_interaction.domain.types.people import ALL_SCOPES, Person
from purra_interaction.domain.types.policies import Compaction, Retry
from purra_interaction.domain.types.prices import Prices
from purra_interaction.domain.types.requests import Call, Decision, Grant, Request, SpentBudget
from purra_interaction.domain.types.runs import CallResult, PlanStep, Preset, RunInfo, RunResult
from purra_interaction.domain.types.stats import Stats
from purra_interaction.errors import (
    AgentMismatch,
    BudgetExceeded,
    Conflict,
    ConversationBusy,
    DeadlineExceeded,
    IdempotencyConflict,
    InvalidAnswer,
    InvalidArgument,
    LimitExceeded,
    ModelError,
    NotAllowed,
    NotFound,
    OutcomeUnknown,
    PurraError,
    RequestClosed,
    RevisionConflict,
    RunCancelled,
    RunFailed,
    RunStopped,
    StorageError,
    SubmitUncertain,
    ToolNotFound,
    UserInputRequired,
    WaitTimeout,
    WrongRequestKind,
)
from purra_interaction.runtime.model import Model, ModelRequest
from purra_interaction.runtime.tools.builtin import ask_user
from purra_interaction.runtime.tools.context import ToolContext
from purra_interaction.runtime.tools.tool import Tool, tool

__all__ = [
    "ALL_SCOPES",
    "Agent",
    "AgentMismatch",
    "Approval",
    "Ask",
    "Attachment",
    "AttachmentInfo",
    "AuditRecord",
    "BudgetExceeded",
    "BudgetWarning",
    "Budgets",
    "Call",
    "CallResult",
    "ClarificationSnapshot",
    "ClarificationStore",
    "ClarificationWorkflow",
    "Compaction",
    "Conflict",
    "ConversationBusy",
    "DeadlineExceeded",
    "Decision",
    "Delivery",
    "Escalation",
    "Event",
    "Grant",
    "HistoryCompacted",
    "IdempotencyConflict",
    "InvalidAnswer",
    "InvalidArgument",
    "LimitExceeded",
    "Message",
    "Model",
    "ModelDeferred",
    "ModelError",
    "ModelFinished",
    "ModelRequest",
    "ModelStarted",
    "NotAllowed",
    "NotFound",
    "Notification",
    "OutcomeUnknown",
    "Person",
    "PlanChanged",
    "PlanStep",
    "PostgresClarification",
    "Preset",
    "Prices",
    "PurraError",
    "Question",
    "Receiver",
    "Reply",
    "Request",
    "RequestClosed",
    "RequestEnded",
    "RequestEscalated",
    "RequestOpened",
    "RequestReminded",
    "RequestSettled",
    "RequestVoted",
    "Retry",
    "RevisionConflict",
    "Run",
    "RunCancelled",
    "RunFailed",
    "RunInfo",
    "RunMoved",
    "RunResult",
    "RunStarted",
    "RunStopped",
    "SpentBudget",
    "SqliteClarification",
    "Stats",
    "StatusChanged",
    "StorageError",
    "SubmitUncertain",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolFinished",
    "ToolNotFound",
    "ToolResult",
    "ToolSpec",
    "ToolStarted",
    "ToolSuspended",
    "TurnDequeued",
    "Usage",
    "UserInputRequired",
    "UserMessage",
    "Vote",
    "WaitTimeout",
    "Worker",
    "WrongRequestKind",
    "ask_user",
    "open_store",
    "tool",
]

# The errors need nothing: `purra_interaction.errors` is a public path already.
_classes = [thing for thing in map(globals().get, __all__) if isinstance(thing, type)]
publish("purra_interaction", ALL_SCOPES, *(c for c in _classes if not issubclass(c, PurraError)))
