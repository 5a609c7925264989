"""The Ascend chips that can be targeted."""

from typing import NamedTuple

from ascendify_rules._errors import UserError
from ascendify_rules._facts.tables import load_table

DEFAULT_CHIP = "Ascend910B3"


class Chip(NamedTuple):
    soc: str
    family: str
    bf16: bool

    @property
    def fp8(self) -> bool:
        return bool(load_table("chips")[self.family]["fp8"])

    @property
    def compiles_kernels(self) -> bool:
        """Whether `jit_compile` is on unless a program turns it off."""
        return bool(load_table("chips")[self.family]["compiles_kernels"])

    @property
    def is_a2_or_later(self) -> bool:
        return bool(load_table("chips")[self.family]["a2_or_later"])


def find_chip(name: str) -> Chip:
    """The chip for a SoC name or an everyday name, in any letter case."""
    families = load_table("chips")
    wanted = name.lower()
    for family, facts in families.items():
        if wanted in (everyday.lower() for everyday in facts["names"]):
            return Chip(facts["socs"][0], family, facts["bf16"])
    for family, facts in families.items():
        for soc in facts["socs"]:
            if soc.lower() in (wanted, f"ascend{wanted}"):
                return Chip(soc, family, facts["bf16"])
    choices = [choice for key in ("names", "socs") for facts in families.values() for choice in facts[key]]
    raise UserError(f"unknown target-chip {name!r}; choose from {', '.join(choices)}")
