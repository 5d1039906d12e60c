"""DBOS under the faults.

Processes that live at the same time have their own executor ids, so that only one of them
recovers the workflow at launch.
"""

import sqlite3
import time
from contextlib import closing

import sqlalchemy as sa
from dbos import DBOS, SetWorkflowID, SQLAlchemyDatasource
from fault_stage import BANK, Call, Seen, Subject, main, script

WEEK = 7 * 24 * 3600
POLL = 0.02  # seconds
DATASOURCE: list[SQLAlchemyDatasource] = []  # holds one if the payment is a row in it


@DBOS.step()
def model(story: str, results: list[str]) -> Call | str:
    return script(story, results)


@DBOS.step()
def pay_outside() -> str:
    return BANK.pay(f"{DBOS.workflow_id}/{DBOS.step_id}")


def pay_inside() -> str:
    insert = sa.text("INSERT INTO ledger VALUES (:key)")
    DATASOURCE[0].sql_session().execute(insert, {"key": DBOS.workflow_id})
    return BANK.linger()


def result_of(call: Call, answer: str) -> str:
    if call.name == "ask":
        return answer
    return DATASOURCE[0].run_tx_step(None, pay_inside) if DATASOURCE else pay_outside()


@DBOS.workflow()
def agent(story: str) -> str:
    results: list[str] = []
    while isinstance(move := model(story, results), Call):
        DBOS.set_event("waiting", move)
        results.append(result_of(move, DBOS.recv("answer", WEEK)))
    return move


@DBOS.workflow()
def stretch(
    story: str, results: list[str], call: Call | None, answer: str
) -> tuple[str, list[str], Call | str]:
    """From one pause to the next."""
    if call:
        results = [*results, result_of(call, answer)]
    return story, results, model(story, results)


class Plain(Subject):
    name = "DBOS, `send` and `recv`"

    def open(self, process: int) -> None:
        DBOS(
            config={
                "name": "faults",
                "system_database_url": f"sqlite:///{self.folder}/runs.db",
                "executor_id": f"executor-{process}",
                "notification_listener_polling_interval_sec": POLL,
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )
        DBOS.launch()

    def follow(self, past: str) -> Seen:
        """Wait for the end, or for a pause other than `past`."""
        while DBOS.get_workflow_status("run").status in ("PENDING", "ENQUEUED"):
            call = DBOS.get_all_events("run").get("waiting")
            if call and call.id != past:
                return Seen("waiting", call.name, call.id)
            time.sleep(POLL)
        return Seen("done", DBOS.get_result("run"))

    def start(self, story: str) -> Seen:
        with SetWorkflowID("run"):
            DBOS.start_workflow(agent, story)
        return self.follow("")

    def deliver(self, waiting: Seen, answer: str) -> Seen:
        DBOS.send("run", answer, "answer")
        return self.follow(waiting.ticket)

    def recover(self, waiting: Seen) -> Seen:
        return self.follow(waiting.ticket)  # the launch has begun the recovery


class Guarded(Plain):
    name = "DBOS, `idempotency_key`, and the payment a row in a datasource transaction"

    def open(self, process: int) -> None:
        DATASOURCE.append(SQLAlchemyDatasource.create(f"sqlite:///{self.folder}/bank.db"))
        self.payments()  # makes the table
        super().open(process)

    def deliver(self, waiting: Seen, answer: str) -> Seen:
        DBOS.send("run", answer, "answer", idempotency_key=waiting.ticket)
        return self.follow(waiting.ticket)

    def payments(self) -> list[str]:
        with closing(sqlite3.connect(self.folder / "bank.db", timeout=30)) as bank:
            bank.execute("CREATE TABLE IF NOT EXISTS ledger (key TEXT)")
            return [key for [key] in bank.execute("SELECT key FROM ledger")]


class Split(Plain):
    name = "DBOS, a workflow id for each pause (as timed)"

    def go(self, id: str, story: str, results: list[str], call: Call | None, answer: str) -> Seen:
        with SetWorkflowID(id):
            *_, move = stretch(story, results, call, answer)
        return Seen("waiting", move.name, id) if isinstance(move, Call) else Seen("done", move)

    def start(self, story: str) -> Seen:
        return self.go("run", story, [], None, "")

    def deliver(self, waiting: Seen, answer: str) -> Seen:
        return self.go(f"{waiting.ticket}/answered", *DBOS.get_result(waiting.ticket), answer)

    def recover(self, waiting: Seen) -> Seen:
        return Seen("done", DBOS.get_result(f"{waiting.ticket}/answered")[2])


if __name__ == "__main__":
    main(Plain, Guarded, Split)
