"""Validating a function's arguments, so that what is stored and shown is what runs."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json, dumps
from purra_interaction.runtime.tools.argument_schema import reading_schema
from purra_interaction.runtime.tools.lenient import read_leniently
from purra_interaction.runtime.tools.misreadings import (
    dropped_by_a_union,
    dropped_fields,
    with_exact_numbers,
)
from purra_interaction.runtime.tools.set_order import SetOrder


class _Invalid(ValueError):
    def __init__(self, faults: list[ErrorDetails]) -> None:
        lines = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in faults[:10])
        super().__init__("; ".join(lines))
        self.faults = faults


class Arguments:
    """`model` has a field for each of `names`. `check` may refuse the validated values."""

    def __init__(
        self, model: type[BaseModel], names: list[str], check: Callable[[Json], None]
    ) -> None:
        self._model, self._names, self._check = model, names, check
        self._schema = reading_schema(model)
        self._sets = SetOrder(model) if "uniqueItems" in dumps(self._schema) else None

    def values(self, arguments: Json) -> Json:
        """What the function is called with. A `ValueError` says what is wrong."""
        return self._by_name(self._validate(arguments))

    def normalise(self, arguments: Json) -> Json:
        """The arguments as they are stored, shown and run: valid, with defaults filled in."""
        arguments, valid = self._read(arguments)
        values, stored = self._by_name(valid), self._dump(valid, arguments)
        self._check(values)
        if repr(stored) == repr(arguments):  # by repr, since a rounded float equals an int
            return stored
        self._refuse_dropped_fields(arguments, stored)
        exact = {
            name: given
            if repr(given) == repr(stored.get(name))
            else with_exact_numbers(given, [values.get(name)], name)
            for name, given in arguments.items()
        }
        if exact != arguments:
            return self.normalise(exact)
        if stored != arguments:
            self._refuse_unstable(values, arguments, stored)
        return stored

    def _refuse_unstable(self, values: Json, arguments: Json, stored: Json) -> None:
        again = self.values(stored)
        # An untyped default, such as `()`, may come back as JSON's nearest type.
        changed = [
            name
            for name, value in values.items()
            if value != again[name] and (name in arguments or type(value) is type(again[name]))
        ]
        if changed:
            raise ValueError(f"{', '.join(changed)} would change on being stored as JSON")

    def _read(self, arguments: Json) -> tuple[Json, BaseModel]:
        """Read leniently only what is refused: a validator may take more than its schema says."""
        try:
            return arguments, self._validate(arguments)
        except _Invalid as error:
            if not isinstance(arguments, dict):
                raise
            refused = {name for fault in error.faults for name in fault["loc"][:1]}
        read = read_leniently(arguments, self._schema)
        read |= {name: given for name, given in arguments.items() if name not in refused}
        return read, self._validate(read)

    def _refuse_dropped_fields(self, arguments: Json, stored: Json) -> None:
        if "$defs" not in self._schema:  # no argument has fields
            return
        try:
            closed = self._validate(arguments, extra="forbid")
        except _Invalid as error:
            dropped = dropped_fields(error.faults, arguments, stored)
        else:
            dropped = dropped_by_a_union(arguments, self._dump(closed, arguments), stored)
        if dropped:
            raise ValueError("; ".join(f"{path}: there is no such field" for path in dropped[:10]))

    def _by_name(self, valid: BaseModel) -> Json:
        return dict(zip(self._names, valid.__dict__.values(), strict=True))

    def _dump(self, valid: BaseModel, given: Json) -> Json:
        dumped = valid.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
        stored: Json = limits.check_json("arguments", dumped)
        return self._sets.as_given(stored, given) if self._sets else stored

    def _validate(self, arguments: Json, extra: Literal["forbid"] | None = None) -> BaseModel:
        # A copy, since values of loose types are passed through and the tool may change them.
        copy = limits.check_json("arguments", arguments)
        try:
            return self._model.model_validate(copy, extra=extra)
        except ValidationError as error:
            faults = error.errors()
        try:  # a strict type takes a date or an enum only from JSON
            return self._model.model_validate_json(dumps(arguments), extra=extra)
        except ValidationError as error:
            faults = faults if error.errors()[0]["type"] == "json_invalid" else error.errors()
        raise _Invalid(faults)
