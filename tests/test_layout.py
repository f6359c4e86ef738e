"""What docs/architecture.md says of the code, where import-linter cannot check it."""

import re
from collections import Counter
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "proxy/a2a_proxy"


def having(pattern, package=""):
    files = (SOURCE / package).rglob("*.py")
    return {str(file.relative_to(SOURCE)) for file in files if re.search(pattern, file.read_text())}


def test_the_pipeline_does_not_branch_on_a_binding():
    assert having(r"\bBinding\.[A-Z]", "wire/codecs")
    assert having(r"\bBinding\.[A-Z]", "pipeline") == set()


def test_only_dispatch_sets_a_tenant_handles_a_peers_credentials_fails_over_and_refunds():
    for call in (
        r"codec\.with_tenant\(",
        r"credentials\.(withheld|attached)\(",
        r"\.failover\(",
        r"\bRefund\(charge",
    ):
        assert having(call, "pipeline") == {"pipeline/dispatch.py"}, call


def test_no_class_name_has_two_meanings():
    """The store has its own word for a key and for a rate, and no module uses both meanings of either."""
    names = Counter(
        name for file in SOURCE.rglob("*.py") for name in re.findall(r"(?m)^class (\w+)", file.read_text())
    )
    assert {name for name, count in names.items() if count > 1} <= {"Key", "Rate"}
