"""What this computer's processor is."""

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Processor(NamedTuple):
    name: str
    flags: str

    @property
    def has_bf16(self) -> bool:
        return "bf16" in self.flags

    @property
    def has_fast_int8(self) -> bool:
        """Without VNNI, products of 8-bit numbers gain little, and their sums may saturate."""
        return "vnni" in self.flags


@cache
def processor() -> Processor:
    facts = dict(re.findall(r"^(\w[\w ]*)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return Processor(facts.get("model name", os.uname().machine), facts.get("flags", facts.get("Features", "")))
