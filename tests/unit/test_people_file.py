"""The people file: what it says, its faults, and changes while it is in use."""

import os

import pytest

from purra_interaction import ALL_SCOPES, InvalidArgument, Person
from purra_interaction.admin.people import PeopleFile, hash_token

GOOD = f"""\
[people.kim]
scopes = ["*"]
roles = [
  "finance",
]
token = "{hash_token("kims")}"
slack = "U1"
email = "Kim@example.com"

[people."b.ob"]
scopes = ["acme"]
read_only = true
"""
KIM = Person("kim", ALL_SCOPES, ["finance"])


@pytest.fixture
def path(tmp_path):
    (tmp_path / "people.toml").write_text(GOOD)
    return tmp_path / "people.toml"


def test_every_proof_leads_to_the_one_person(path):
    path.write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    people = PeopleFile(path)
    assert people.by_name("kim") == people.by_token("kims") == people.by_slack_id("U1") == KIM
    assert people.by_openid("17", "KIM@example.com") == KIM
    assert people.by_name("b.ob") == Person("b.ob", ["acme"], read_only=True)
    assert people.by_token(hash_token("kims")) is people.by_token("") is None
    assert people.by_openid("17", "\N{KELVIN SIGN}im@example.com") is None


def test_someone_with_a_subject_is_not_found_by_address(path):
    path.write_text(GOOD.replace("slack =", "subject ="))
    people = PeopleFile(path)
    assert people.by_openid("U1", None) == KIM
    assert people.by_openid("the next owner", "kim@example.com") is None


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("added", "words"),
    [
        ("roles = [finance]", "not TOML"),
        ('roles = ["finance"', "not TOML"),
        ("roles =\N{NO-BREAK SPACE}[]", "Column 8 has a no-break space"),
        ("roles = [“finance”]", "straight quotes"),
        ("# Old Macs\rroles = []", "LF or CRLF"),
        ("[people.kim]", "each person and key once"),
        ('role = ["finance"]', "unknown key 'role'. Use scopes, roles"),
        ('roles = "finance"', "must be a list"),
        ('roles = [\n"a",\n"finance ",\n]', "must be a list"),
        ('token = "hunter2"', "never the token itself"),
        (f'token = "{hash_token("kims")}"', "same `token` as 'kim'"),
        ('slack = "U1"', "same `slack` as 'kim'"),
        ('slack = "@bob"', "member id"),
        ('email = "kim@EXAMPLE.com"', "same `email` as 'kim'"),
        ("[people.cy]\nroles = []", "has no `scopes`"),
        ('[people.""]\nscopes = []', "cannot be a name"),
        ("[people.cy.lee]\nscopes = []", "a name with a dot in quotes"),
        ("[cy]", "as in [people.alice]"),
    ],
)
def test_a_fault_names_its_line_and_the_fix(path, added, words, newline):
    path.write_text(f"{GOOD}{added}\n", "utf-8", newline=newline)
    with pytest.raises(InvalidArgument, match=r"people\.toml, line 13: ") as caught:
        PeopleFile(path)
    assert words in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_change_holds_at_once_even_with_the_same_size_and_time(path):
    people, before = PeopleFile(path), path.stat()
    path.write_text(GOOD.replace("finance", "support"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert people.by_slack_id("U1").roles == {"support"}


@pytest.mark.parametrize("spoil", [lambda path: path.write_bytes(b"\xff"), os.remove])
def test_the_last_good_file_stays_and_each_fault_is_logged_once(path, caplog, spoil):
    people = PeopleFile(path)
    for faults in (1, 2):
        spoil(path)
        assert people.by_name("kim") == people.by_name("kim") == KIM
        assert len(caplog.records) == faults
        path.write_text(GOOD)
        assert people.by_name("kim") == KIM
    path.write_text("")
    assert people.by_name("kim") is None
