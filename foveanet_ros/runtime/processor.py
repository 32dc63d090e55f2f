"""What this computer's processor is."""

import os
import re
from pathlib import Path


def processor() -> tuple[str, bool]:
    """Its name, and whether it has bf16 arithmetic."""
    text = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", text)
    return name[1] if name else os.uname().machine, "bf16" in text
