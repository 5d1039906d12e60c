"""How the app hears that a person is needed, or that a run has ended. The worker calls it.

A notification may come twice. Closing a claim again changes nothing; to keep a mail from being sent
again, give `notification.id` to your mail service as its idempotency key.
"""

from purra_interaction import Notification, Receiver, Request, RunInfo

from . import mail
from .agent import Resolution
from .shop import Account


def tell_the_app(notification: Notification) -> None:
    request, run = notification.request, notification.run
    if request and request.state == "waiting":  # it may have been settled since
        call_for_people(request)
    elif run and notification.type == "run.completed":
        deliver(run, Resolution.model_validate(notification.value))
    elif run:
        mail.send(f"ops@{run.scope}", "A claim is stuck", f"{run.id}: {run.reason}")


def call_for_people(request: Request) -> None:
    if request.kind == "question":
        to = f"{request.requested_by}@{request.scope}"
        mail.send(to, "A question for you", request.questions[0].prompt)
    elif request.approval:
        subject = "Overdue approval" if request.escalated_to else "Approval needed"
        for role in request.escalated_to or request.still_needed:
            mail.send(f"{role}@{request.scope}", subject, request.approval.summary or request.id)
    else:  # such as an approval whose policy raised an error
        mail.send(f"ops@{request.scope}", "A claim is stuck", f"{request.id}: {request.detail}")


def deliver(run: RunInfo, resolution: Resolution) -> None:
    customer, order = run.labels["customer"], run.labels["order"]
    if resolution.outcome != "answered":
        Account(run.scope, customer).close_claim(order, resolution.outcome)
    mail.send(f"{customer}@{run.scope}", f"Order {order}: {resolution.outcome}", resolution.reply)


receiver = Receiver(
    tell_the_app,
    types=["request.opened", "request.escalated", "run.completed", "run.failed", "run.blocked"],
)
