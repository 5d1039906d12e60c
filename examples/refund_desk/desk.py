"""What your web handlers call for a signed-in customer. It only stores things: a worker executes.

The staff need no code here. They use the web inbox, or the store's `list_pending` and `approve`.
"""

from dataclasses import dataclass

from purra_interaction import (
    Agent,
    Attachment,
    ClarificationStore,
    NotAllowed,
    Person,
    Request,
    Run,
)


@dataclass
class Desk:
    agent: Agent
    store: ClarificationStore  # one tenant's view: `store.scoped(tenant)`
    customer: str

    async def write(self, order: str, text: str, *files: Attachment, message_id: str) -> Run:
        """Take a message. If the last one is still being handled, this one waits its turn."""
        return await self.agent.submit(
            [f"Order {order}: {text}", *files],
            store=self.store,
            key=f"{self.customer}/{message_id}",  # a form that is sent twice starts one run
            conversation=f"{self.customer}/{order}",
            when_busy="queue",
            context={"customer": self.customer},
            requested_by=self.customer,
            labels={"customer": self.customer, "order": order},
        )

    async def questions(self) -> list[Request]:
        mine = {"customer": self.customer}
        return await self.store.list_pending("waiting", "question", labels=mine)

    async def answer(self, request_id: str, text: str) -> None:
        # The store checks the role, which every customer has, and not whose question it is.
        if (await self.store.get(request_id)).requested_by != self.customer:
            raise NotAllowed("That question is for another customer.")
        customer = Person(self.customer, roles=["customer"])
        await self.store.answer(request_id, answers={"reply": text}, by=customer)

    async def forget_me(self, *, by: str) -> list[str]:
        """Erase all that this customer and the agent said. The shop keeps its orders and ledger."""
        return await self.store.erase(labels={"customer": self.customer}, by=by)
