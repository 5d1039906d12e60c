"""Counts and ages, of only those scopes that a person may see."""

from purra_interaction.admin.access import PersonView
from purra_interaction.domain.types.stats import Stats
from purra_interaction.storage.records import stats


async def stats_for(view: PersonView) -> Stats:
    return await view._store._read(lambda tx: stats.read(tx, view.scopes))
