"""The key that each machine enrolled with, and checking its log's signatures against that key."""

from typing import NamedTuple

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from sqlalchemy import insert, select, update

from mcp_audit.errors import AuditError
from mcp_audit.index.filters import now
from mcp_audit.log.signing import key_id
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.tables import signing_keys


class Enrolment(NamedTuple):
    machine: str
    key_id: str  # of the key that was sent
    status: str  # enrolled, or pending if the machine has enrolled with another key


def enroll(database: Database, machine: str, pem: str) -> Enrolment:
    """The first key holds. Whoever has the machine's token could send another, so that one waits for an admin."""
    key = _read_key(pem)
    pem = key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()
    of_machine = signing_keys.c.machine == machine
    with database.writing(f"machine {machine}") as connection:
        enrolled = connection.scalar(select(signing_keys.c.enrolled).where(of_machine))
        if enrolled is None:
            row = {"machine": machine, "enrolled": pem, "offered": "", "enrolled_at": now(), "verified_at": 0}
            connection.execute(insert(signing_keys), row)
        elif enrolled != pem:
            connection.execute(update(signing_keys).where(of_machine).values(offered=pem))
            return Enrolment(machine, key_id(key), "pending")
    return Enrolment(machine, key_id(key), "enrolled")


def _read_key(pem: str) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(pem.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise AuditError(
            "`public_key` must be an Ed25519 public key in PEM: the .pub file of `mcp-audit keygen`"
        )
    return key
