"""The app's own database: tenants, orders and the ledger. It knows nothing of runs or requests."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

SCHEMA = """
CREATE TABLE tenants (
    name TEXT PRIMARY KEY, one_approver_above TEXT, two_approvers_above TEXT, escalate_seconds REAL
);
CREATE TABLE orders (
    tenant TEXT, id TEXT, customer TEXT, item TEXT, euros TEXT, claim TEXT, PRIMARY KEY (tenant, id)
);
CREATE TABLE ledger (
    tenant TEXT, order_id TEXT, euros TEXT, method TEXT, payment_key TEXT UNIQUE,
    PRIMARY KEY (tenant, order_id)
);
"""


@dataclass(frozen=True)
class Order:
    id: str
    item: str
    euros: Decimal


@dataclass(frozen=True)
class Limits:
    one_approver_above: Decimal
    two_approvers_above: Decimal
    escalate_after: timedelta


def connect() -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(os.environ["SHOP_DB"]))


def query(statement: str, *values: str) -> list[Any]:
    with connect() as db, db:
        return db.execute(statement, values).fetchall()


@dataclass(frozen=True)
class Account:
    """What one customer of one tenant has. No method reaches anyone else's orders."""

    tenant: str
    customer: str

    def limits(self) -> Limits:
        [(_, one, two, seconds)] = query("SELECT * FROM tenants WHERE name = ?", self.tenant)
        return Limits(Decimal(one), Decimal(two), timedelta(seconds=seconds))

    def order(self, id: str) -> Order:
        found = query(
            "SELECT item, euros FROM orders WHERE tenant = ? AND customer = ? AND id = ?",
            *(self.tenant, self.customer, id),
        )
        if not found:
            raise LookupError(f"This customer has no order {id}.")
        [(item, euros)] = found
        return Order(id, item, Decimal(euros))

    def pay_back(self, order: str, euros: Decimal, method: str, key: str) -> None:
        """Repeating a key pays nothing more. A second refund of one order is refused."""
        if euros > (paid := self.order(order).euros):
            raise ValueError(f"The customer paid only {paid} EUR.")
        try:
            query(
                "INSERT INTO ledger VALUES (?, ?, ?, ?, ?) ON CONFLICT (payment_key) DO NOTHING",
                *(self.tenant, order, f"{euros:.2f}", method, key),
            )
        except sqlite3.IntegrityError:
            raise ValueError(f"Order {order} has been refunded already.") from None

    def close_claim(self, order: str, outcome: str) -> None:
        query(
            "UPDATE orders SET claim = ? WHERE tenant = ? AND customer = ? AND id = ?",
            *(outcome, self.tenant, self.customer, order),
        )
