"""The floor: stdlib sqlite3, WAL, synchronous=FULL, eight commits a cycle.

One commit each for the user message, four model rounds, two tool results and
the answer. Commits of overlapping runs are not grouped.
"""

import asyncio

from common import SCRIPT, USER_MESSAGE, RowPeer, main


class Floor(RowPeer):
    async def open(self) -> tuple[str, int]:
        settings = await super().open()
        self.conn.executescript("""
            CREATE TABLE log (run TEXT, kind TEXT, body TEXT);
            CREATE INDEX by_run ON log (run);
        """)
        return settings

    def commit(self, run_id: str, kind: str, body: str) -> None:
        with self.conn:
            self.conn.execute("BEGIN IMMEDIATE")
            self.conn.execute("INSERT INTO log VALUES (?, ?, ?)", (run_id, kind, body))
            if kind in ("ask", "answer"):
                self.save(run_id, body if kind == "ask" else None, "")

    async def advance(self, run_id: str, results: list[str]) -> str:
        while True:
            move, text = SCRIPT.model(results)
            self.commit(run_id, move, text)
            if move != "work":
                return text
            await asyncio.sleep(0)  # let overlapping runs interleave
            results.append(SCRIPT.tool())
            self.commit(run_id, "result", results[-1])

    async def start(self, run_id: str) -> str:
        self.commit(run_id, "user", USER_MESSAGE)
        return await self.advance(run_id, [])

    async def resume(self, run_id: str, answer: str) -> str:
        self.commit(run_id, "answer", answer)
        rows = self.conn.execute(
            "SELECT body FROM log WHERE run = ? AND kind IN ('result', 'answer') ORDER BY rowid",
            (run_id,),
        )
        return await self.advance(run_id, [body for (body,) in rows])


if __name__ == "__main__":
    main("floor", {"default": Floor})
