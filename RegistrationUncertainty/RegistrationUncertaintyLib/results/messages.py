"""What the scene layer and its worker say to each other: one JSON object per line."""

import json
import os
from typing import Any

MESSAGES = "messages.jsonl"
"""In the job folder. The worker appends ``{stage, done}``, and last ``{value}`` or ``{error, bad_input}``."""


def as_line(message: dict[str, Any]) -> bytes:
    """Paths become text, and arrays lists."""
    text = json.dumps(message, default=lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v.tolist())
    return text.encode() + b"\n"
