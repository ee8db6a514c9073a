import pytest

from mcp_audit.errors import AuditError
from mcp_audit.log.signing import generate_key, load_public_key, load_signer
from tests.support.inprocess import put


@pytest.mark.parametrize(("name", "load"), [("signing.pem", load_signer), ("signing.pub", load_public_key)])
def test_a_key_reads_with_a_bom_and_crlf_and_utf_16_is_named_with_the_fix(tmp_path, name, load):
    generate_key(str(tmp_path / "signing.pem"))
    text = (tmp_path / name).read_text().replace("\n", "\r\n")
    assert load(str(put("bom.pem", text.encode("utf-8-sig"))))
    with pytest.raises(AuditError, match=r"wide\.pem .* save it as UTF-8"):
        load(str(put("wide.pem", text.encode("utf-16"))))
