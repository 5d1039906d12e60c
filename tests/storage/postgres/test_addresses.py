import logging
import socket
import sys
import traceback
from urllib.parse import quote

import pytest

from purra_interaction import InvalidArgument, PostgresClarification, PurraError, open_store
from purra_interaction.storage.engine.postgres.address import Address
from tests.storage.postgres.helpers import schema_of, sql
from tests.storage.sqlite.helpers import refused

SHAPES = [
    "postgresql://purra:TOPSECRET@{at}/postgres",
    "POSTGRES+psycopg://purra:TOP%40SECRET@{at}/postgres?schema=app",
    "postgresql://purra:TOP#SE?CR:ET@{at}/postgres",
    "postgresql://purra:TOP%SECRET@{at}/postgres",
    "postgresql://purra:TOP%ffSECRET@{at}/postgres",
    "postgresql://purra:TOP%00SECRET@{at}/postgres",
    "postgresql://purra:TOP\udc80SECRET@{at}/postgres",
    "postgresql://purra:TOPSECRET@{at}/postgres\n",
    "postgresql://purra:TOPSECRET@{at}/postgres?nonsense=1",
    "postgresql://purra:TOPSECRET@{at}/postgres?connect_timeout=soon",
    "postgresql://purra:TOPSECRET@{at}/postgres?sslmode=maybe",
    "postgresql://purra:TOPSECRET@a..b/postgres",
    "postgresql://purra@{at}/postgres?password=TOPSECRET",
    "postgresql://purra@{at}/postgres?pass%77ord=TOP&SECRET",
    "postgresql://purra@{at}/postgres?sslpassword=TOPSECRET",
    "postgresql://purra@{at}/postgres?oauth_client_secret=TOPSECRET",
    "postgresql://purra@{at}/postgres&password=TOPSECRET",
    "postgresql://purra@{at}/postgres;password=TOPSECRET",
    "postgresql://purra@{at}/postgres?schema=app?password=TOPSECRET",
    "postgresql://purra@{at}/postgres?sslmode=disable%20password%3DTOPSECRET",
    "postgresql:/purra:TOPSECRET@{at}/postgres",
    " postgresql://purra:TOPSECRET@{at}/postgres",
    "purra:TOPSECRET@{at}/postgres",
    "host=127.0.0.1 password=TOPSECRET",
]


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_password_is_never_shown(cluster, closed_port, caplog, shape):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "psycopg")
    for port in (cluster.port, closed_port):
        shown = []
        with pytest.raises(PurraError) as raised:
            store = open_store(shape.format(at=f"127.0.0.1:{port}"), create=False)
            shown.append(repr(store))
            store.sync.list_pending()

        error = raised.value
        assert str(error).isprintable()
        while error:  # even what a traceback leaves out, since error trackers do not
            shown += [repr(error), *traceback.format_exception(error)]
            error = error.__cause__ or error.__context__
        assert not any(part in f"{shown}{caplog.text}" for part in ("TOP", "SECRET"))


@pytest.mark.parametrize(
    "rest", ["u:TOP@SECRET@h/d", "u:TOP/SECRET@h/d", "u:SECRET/d", "h:1?password=TOP@SECRET"]
)
def test_a_password_that_would_be_taken_for_the_host_is_refused(rest):
    with pytest.raises(InvalidArgument, match="percent-encoded") as raised:
        Address(f"postgresql://{rest}", None)
    assert "SECRET" not in str(raised.value)


def test_any_password_works_once_it_is_encoded(db, cluster):
    role, password = schema_of(db), "p@ss/w:rd?&=#% é"
    sql(db, f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD '{password}'")
    login = f"{role}:{quote(password, safe='')}"
    with open_store(db.replace(f"purra:{cluster.password}", login)).sync as store:
        assert store.list_pending() == []


def test_a_server_that_never_answered_is_tried_once(closed_port, monkeypatch):
    attempts, connect = [], Address.connect
    monkeypatch.setattr(Address, "connect", lambda self: attempts.append(1) or connect(self))

    with refused(f"127.0.0.1:{closed_port}/app: .*refused. Check that the server runs"):
        open_store(f"postgresql://purra@127.0.0.1:{closed_port}/app").sync.list_pending()

    assert len(attempts) == 1


def test_a_missing_extra_is_named(closed_port, monkeypatch):
    monkeypatch.delitem(sys.modules, Address.__module__)
    monkeypatch.setitem(sys.modules, "psycopg", None)

    with pytest.raises(InvalidArgument, match="PostgreSQL needs the 'postgres' extra"):
        open_store(f"postgresql://127.0.0.1:{closed_port}/app")


@pytest.mark.parametrize(
    "options",
    [{"schema": 'a"; --'}, {"schema": ""}, {"schema": ["a"]}, {"schema": "b"}, {"pool_size": 1}],
)
def test_bad_options_are_refused_at_once(closed_port, options):
    with pytest.raises(InvalidArgument, match=next(iter(options))):
        PostgresClarification(f"postgresql://127.0.0.1:{closed_port}/app?schema=a", **options)
