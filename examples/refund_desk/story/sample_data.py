"""Two tenants. Each has a customer c-1 with an order A7, and the two must never be confused."""

import struct
import zlib

from purra_interaction import Attachment, Person

from .. import shop

FAY = Person("fay", roles=["finance"])
FINN = Person("finn", roles=["finance"])
MONA = Person("mona", roles=["manager"])

# Globex escalates after one second, so that the story need not wait four hours as at Acme.
ROWS = """
INSERT INTO tenants VALUES ('acme', '100', '500', 4 * 3600), ('globex', '50', '1000', 1);
INSERT INTO orders VALUES
    ('acme', 'A7', 'c-1', 'espresso machine', '900.00', NULL),
    ('acme', 'B2', 'c-2', 'milk jug', '20.00', NULL),
    ('globex', 'A7', 'c-1', 'desk lamp', '120.00', NULL);
"""


def create_shop() -> None:
    with shop.connect() as db:
        db.executescript(shop.SCHEMA + ROWS)


def screenshot(title: str) -> Attachment:
    """A PNG of one grey pixel, with a title that can be searched for among its bytes."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0),
        b"tEXtTitle\0" + title.encode(),
        b"IDAT" + zlib.compress(b"\0\x80"),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return Attachment(b"\x89PNG\r\n\x1a\n" + b"".join(framed), "image/png")
