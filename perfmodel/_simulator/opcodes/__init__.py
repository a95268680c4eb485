"""What each opcode does, as operations of the engine, and the pipe that it keeps busy."""

from perfmodel._simulator.opcodes import control, integers, memory, reals, tensors, warps
from perfmodel._simulator.opcodes.table import OPCODES, Opcode, find_opcode

__all__ = ["OPCODES", "Opcode", "control", "find_opcode", "integers", "memory", "reals"]
__all__ += ["tensors", "warps"]
