"""The table of opcodes, which the modules beside this one fill."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from perfmodel._simulator.lowering import Lowering

Handler = Callable[[Lowering], None]

# By the start of the opcode. The timing model has no unit for these.
NOT_MODELLED = {
    ("HGMMA", "IGMMA", "QGMMA", "BGMMA", "WARPGROUP", "USETMAXREG"): "wgmma",
    ("UTMA", "UBLK"): "TMA and bulk copies",
    ("UTC", "LDTM", "STTM", "LDT", "STT", "UVIRTCOUNT"): "tcgen05",
    ("UCGABAR", "STAS", "REDAS"): "thread block clusters",
    (
        "TEX",
        "TLD",
        "TXD",
        "TXQ",
        "TMML",
        "SULD",
        "SUST",
        "SUATOM",
        "SURED",
    ): "textures and surfaces",
}


@dataclass(frozen=True)
class Opcode:
    lower: Handler
    pipe: str  # a pipe of the timing model, "multiplier" for IMAD's half of FP32's, or ""
    latency: str  # what its result waits for, if it has a scoreboard


OPCODES: dict[str, Opcode] = {}


def opcode(names: str, pipe: str = "", latency: str = "special") -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        OPCODES.update(dict.fromkeys(names.split(), Opcode(handler, pipe, latency)))
        return handler

    return register


def find_opcode(name: str) -> Opcode | None:
    """A U before an opcode moves it to the uniform datapath: the same work, for a whole warp."""
    if name in OPCODES or not name.startswith("U"):
        return OPCODES.get(name)
    return replace(OPCODES[name[1:]], pipe="") if name[1:] in OPCODES else None


def unmodelled_feature(name: str) -> str | None:
    return next(
        (feature for starts, feature in NOT_MODELLED.items() if name.startswith(starts)), None
    )
