"""The self-contained HTML report, its pictures, and the sentences that describe a result."""
