"""Rows, frames and arrays in a tool's result arrive as data."""

import json
import sqlite3
from collections import namedtuple
from contextlib import closing
from dataclasses import make_dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import pytest
import sqlalchemy
from pydantic import create_model

from purra_interaction.runtime.tools.results import content

LAMP = {"item": "lamp", "sold": 7}
SALES = pd.DataFrame([LAMP])
Box = make_dataclass("Box", ["inside"])


def rows(query):
    with closing(sqlite3.connect(":memory:")) as plain:
        plain.row_factory = sqlite3.Row
        yield plain.execute(query).fetchone()
    with sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect() as alchemy:
        yield alchemy.exec_driver_sql(query).one()
        yield alchemy.exec_driver_sql(query).mappings().one()


@pytest.mark.parametrize(
    ("value", "data"),
    [
        *((row, LAMP) for row in rows("select 'lamp' as item, 7 as sold")),
        (namedtuple("Sale", LAMP)(**LAMP), LAMP),
        (MappingProxyType(LAMP), LAMP),
        (LAMP.items(), [["item", "lamp"], ["sold", 7]]),
        ({np.int64(1): np.bool_(True)}, {"1": True}),
        (np.array([[1, 2]]), [[1, 2]]),
        (np.array([("lamp", 7)], [("item", "U4"), ("sold", "i4")]), [LAMP]),
        (np.array(["2027-01-01", "NaT"], "M8[ns]"), ["2027-01-01T00:00:00.000000000", None]),
        (SALES, [LAMP]),
        (SALES.set_index("item"), [LAMP]),
        (SALES.sold, [7]),
        (SALES.groupby("item").sold.sum(), {"lamp": 7}),
        (pd.concat([SALES, SALES]).set_index("item").sold, [LAMP, LAMP]),
        (pd.DataFrame({"id": [2**60 + 1], "x": [np.nan]}), [{"id": 2**60 + 1, "x": None}]),
        ([pd.NA, pd.NaT, pd.Timestamp("2027-01-01")], [None, None, "2027-01-01T00:00:00"]),
        (create_model("Total", n=Any)(n=np.int64(7)), {"n": 7}),
    ],
)
def test_a_value_arrives_as_data_at_any_depth(value, data):
    assert json.loads(content(value)) == data
    assert json.loads(content({"a": [Box(value)]})) == {"a": [{"inside": data}]}


def test_two_columns_of_one_name_are_refused():
    for value in (*rows("select 1 as id, 2 as id"), pd.DataFrame([[1, 2]], columns=["id", "id"])):
        with pytest.raises(Exception, match=r"(named|Ambiguous column name) 'id'"):
            content(value)


def test_a_dataclass_that_holds_itself_is_refused():
    box = Box(None)
    box.inside = box
    with pytest.raises(ValueError, match="deep"):
        content(box)
