"""Audit records as the lines of a file."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterable
from typing import Literal

from purra_interaction.base.jsontext import dumps
from purra_interaction.domain.types.audit import AuditRecord
from purra_interaction.domain.types.views import to_json
from purra_interaction.presentation.formatting import visible

Format = Literal["jsonl", "csv"]

_FORMULA_STARTS = ("=", "+", "-", "@")


def header(format: Format) -> list[str]:
    return [_csv_line(AuditRecord.model_fields)] if format == "csv" else []


def line(record: AuditRecord, format: Format) -> str:
    """Without its line ending. JSON is exact; CSV spells out control and invisible characters."""
    plain = to_json(record)
    if format == "jsonl":
        return json.dumps(plain)
    return _csv_line(_cell(plain[name]) for name in AuditRecord.model_fields)


def _cell(value: object) -> str:
    text = visible(value if isinstance(value, str) else "" if value is None else dumps(value))
    # Spreadsheets skip leading space, and some take a full-width sign for the plain one.
    start = unicodedata.normalize("NFKC", text.lstrip()[:1])
    return f"'{text}" if start.startswith(_FORMULA_STARTS) or text.startswith("\t") else text


def _csv_line(cells: Iterable[str]) -> str:
    # Every cell is quoted, so that a spreadsheet which splits at semicolons finds no new cell.
    csv.writer(written := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(cells)
    return written.getvalue().removesuffix("\r\n")
