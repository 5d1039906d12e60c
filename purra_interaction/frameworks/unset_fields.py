"""Keeping a pydantic model's unset fields unset when a person edits a call's arguments."""

from dataclasses import fields, is_dataclass

from pydantic import BaseModel


def keep_unset(before: object, after: object) -> None:
    """Mark as unset again the fields that the model left out and that the edit did not change.

    An edit starts from JSON that has every default. A tool that updates a record with
    `model_dump(exclude_unset=True)` would otherwise overwrite those fields with their defaults.
    """
    if isinstance(before, BaseModel) and isinstance(after, type(before)):
        old, new = dict(before), dict(after)
        for name in old.keys() - before.model_fields_set:
            if old[name] == new.get(name):
                after.model_fields_set.discard(name)
        keep_unset(old, new)
    elif is_dataclass(before) and type(after) is type(before):
        for field in fields(before):
            keep_unset(getattr(before, field.name, None), getattr(after, field.name, None))
    elif isinstance(before, dict) and isinstance(after, dict):
        for name in before.keys() & after.keys():
            keep_unset(before[name], after[name])
    elif isinstance(before, list | tuple) and isinstance(after, list | tuple):
        reordered = all(new in before for new in after) and all(old in after for old in before)
        for place, item in enumerate(after):
            if len(before) == len(after) and (item == before[place] or not reordered):
                keep_unset(before[place], item)
            elif item in before:
                keep_unset(before[before.index(item)], item)
