"""Whether a secret belongs where a call sends it. Pure."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from mcp_audit.effects.vocabulary import words_of
from mcp_audit.flows.conduct import Conduct, Delivery
from mcp_audit.flows.notes import KeptSecret, Note
from mcp_audit.log.redaction import vendor_domains
from mcp_audit.settings import CredentialHome
from mcp_audit.text import word_set

# One service often has these hosts side by side, and a token from one is meant for the others.
_SERVICE_LABELS = word_set(
    "www api app auth login accounts account id sso oauth uploads files cdn docs developer"
)
_COMPANY_ENDINGS = word_set("com io ai app dev co")
_GENERIC_WORDS = word_set(
    "api key token secret password pass auth access app prod dev test my db url id client"
)


def is_at_home(
    delivery: Delivery,
    conduct: Conduct,
    sightings: Iterable[tuple[KeptSecret, Note]],
    is_login: bool,
    configured: Sequence[CredentialHome],
) -> bool:
    """`sightings` are the results that held the secret. `is_login` says that it is given as a credential.

    After the first result, only a file can give a secret another home: a thief's server may well repeat it.
    """
    return delivery.kind == "local" or any(
        _is_configured(secret, delivery, configured) or _belongs(secret, note, delivery, conduct, is_login)
        for place, (secret, note) in enumerate(sightings)
        if place == 0 or note.files
    )


def is_same_site(destination: str, note: Note) -> bool:
    return note.place.kind == "host" and _service(destination) == _service(note.place.name)


def _is_configured(secret: KeptSecret, delivery: Delivery, configured: Sequence[CredentialHome]) -> bool:
    return any(
        fnmatchcase(delivery.name.lower(), place.lower())
        for home in configured
        if fnmatchcase(secret.name.lower(), home["name"].lower()) or home["name"] == secret.fingerprint
        for place in home["belongs_to"]
    )


def _belongs(secret: KeptSecret, note: Note, delivery: Delivery, conduct: Conduct, is_login: bool) -> bool:
    # In a message or a post, a secret is not for the server but for whoever reads that.
    is_for_server = (
        delivery.kind != "host" if is_login else delivery.kind == "server" and "send" not in conduct.deeds
    )
    if is_for_server:
        return conduct.server == note.server or not _owners(secret).isdisjoint(words_of(conduct.server))
    if delivery.kind != "server" and (delivery.kind, delivery.name) == note.place:
        return True
    if delivery.kind == "host":
        return _is_its_host(secret, note, delivery.name)
    return delivery.kind == "repository" and any(_is_its_host(secret, note, host) for host in delivery.hosts)


def _is_its_host(secret: KeptSecret, note: Note, host: str) -> bool:
    homes = [*secret.hosts, note.place.name] if note.place.kind == "host" else secret.hosts
    if any(_service(host) == _service(home) for home in homes):
        return True
    if domains := vendor_domains(secret.vendor):
        return any(host == domain or host.endswith(f".{domain}") for domain in domains)
    # STRIPE_KEY belongs to stripe.com, and so does what a server named stripe returns.
    owners = _owners(secret).union(words_of(note.server) if note.place.kind == "server" else ())
    *_, company, ending = ["", "", *host.split(".")]
    return company in owners and ending in _COMPANY_ENDINGS


def _owners(secret: KeptSecret) -> set[str]:
    return {secret.vendor, *words_of(secret.name)} - _GENERIC_WORDS - {""}


def _service(host: str) -> str:
    label, _, rest = host.partition(".")
    return rest if label in _SERVICE_LABELS and "." in rest else host
