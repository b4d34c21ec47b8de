"""Is a registration wrong everywhere, and why? No forest can tell: it never saw such a case."""

from ..features.evidence import Evidence


def gross_error(evidence: Evidence) -> str | None:
    return None
