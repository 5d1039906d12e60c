"""Faults of the database, which hit every process at once and which all of them should outlive."""

import resource
import time

# No file may be written past this many bytes. That stops the database, and leaves room for the
# soak's own records and logs, which are small files.
_FULL_DISK = 32 * 1024
_LOCK_RUNNING = """SELECT FROM purra_runs WHERE scope = %s AND status = 'running'
    LIMIT %s FOR UPDATE SKIP LOCKED"""
_CUT = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = %s AND pid != pg_backend_pid()"""
_CUT_EVERY = 0.25  # seconds


class Faults:
    """Each method returns when its fault is over, and passes the time with `crew.wait`."""

    def __init__(self, crew, store):
        self.crew, self.world, self.database = crew, crew.world, store._backend.database
        self.kinds = {"stalled writers": self.stall_a_writer}
        if self.world.on_postgres:
            self.kinds["spells of lost connections"] = self.cut_connections
        else:
            self.kinds["full disks"] = self.fill_the_disk

    def fill_the_disk(self, seconds):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        for limits, lasting in [((_FULL_DISK, usual[1]), seconds), (usual, 0)]:
            for member in self.crew.members:
                if member.process.is_alive():  # if not, that is reported when it is next killed
                    resource.prlimit(member.process.pid, resource.RLIMIT_FSIZE, limits)
            self.crew.wait(lasting)

    def stall_a_writer(self, seconds):
        """Hold SQLite's write lock, or on PostgreSQL the row of one running run or of all."""
        rows = self.crew.random.choice([1, None])

        def stall(tx):
            if self.world.on_postgres:
                tx.cursor.execute(_LOCK_RUNNING, [self.world.scope, rows])
            time.sleep(seconds)

        self._write(stall)

    def cut_connections(self, seconds):
        """Only the soak's own, which bear the name of its scope."""
        for _ in range(round(seconds / _CUT_EVERY)):
            self._write(lambda tx: tx.cursor.execute(_CUT, [self.world.scope]).rowcount)
            self.crew.wait(_CUT_EVERY)

    def _write(self, operation):
        written = self.database.write(operation)
        while not written.done():  # it may be waiting for a frozen process, which must be woken
            self.crew.wait(0.01)
        written.result()
