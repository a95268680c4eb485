"""What a kernel finds in memory when it starts: buffers, variables and constant banks."""

import re
import struct
from collections.abc import Hashable

import numpy as np

from perfmodel._devices.device import Device
from perfmodel._errors import InputError
from perfmodel._simulator.arguments import Arguments, Buffer
from perfmodel._simulator.cubin import Symbol
from perfmodel._simulator.engine import STACK_TOP, Contents, address_of
from perfmodel._simulator.kernels import Kernel
from perfmodel._simulator.launches import Launch
from perfmodel._simulator.opcodes.control import ASSERT, PRINTF
from perfmodel._simulator.opcodes.memory import LOCAL_WINDOW, SHARED_WINDOW

BANKS, BANK_BYTES = 32, 2**16
RESERVED_SHARED_BYTES = 1024  # the driver's, which from sm_90 on come first in the kernel's own
# Where the driver puts things in bank 0, from each architecture on, as compiled reads show.
_DRIVER_OFFSETS = {
    0: dict(
        block=0x0, grid=0xC, shared=0x18, local=0x20, stack=0x28, dynamic=0x2C, sms=0x10C, sync=0x8C
    ),
    90: dict(
        block=0x0, grid=0xC, shared=0x18, local=0x20, stack=0x28, dynamic=0x2C, sms=0x10C, sync=0x44
    ),
    100: dict(
        block=0x360, grid=0x370, local=0x2F8, stack=0x37C, dynamic=0x2AC, sms=0x2D0, sync=0x254
    ),
}
_GLOBAL_SECTIONS = (".nv.global", ".nv.global.init")


def static_shared_bytes(kernel: Kernel) -> int:
    reserved = RESERVED_SHARED_BYTES * (kernel.cubin.architecture >= 90)
    return max(0, kernel.interface.shared_section_bytes - reserved)


class Image:
    def __init__(
        self, launch: Launch, kernel: Kernel, arguments: Arguments, device: Device
    ) -> None:
        self._cubin = cubin = kernel.cubin
        self.buffers = list(arguments.buffers)
        addresses = [address_of(index) for index in range(len(self.buffers))]
        # Each __device__ variable is a buffer, so that it has bounds of its own.
        variables = [x for x in cubin.variables.values() if x.section in _GLOBAL_SECTIONS]
        self._addresses = {x.name: address_of(k) for k, x in enumerate(variables, len(addresses))}
        banks = {
            int(match[1]): name
            for name in cubin.sections
            if (match := re.fullmatch(rf"\.nv\.constant(\d+)(\.{re.escape(kernel.symbol)})?", name))
        }
        sections = {name: self._relocated(name) for name in (*banks.values(), ".nv.global.init")}
        given = {name: value.filled(addresses) for name, value in arguments.variables.items()}
        for name, data in given.items():
            if (symbol := cubin.variables[name]).section in sections:
                sections[symbol.section][symbol.offset : symbol.offset + len(data)] = data
        for symbol in variables:
            data = given.get(symbol.name, b"")
            if symbol.section in sections:
                data = bytes(sections[symbol.section][symbol.offset :][: symbol.size_bytes])
            self.buffers.append(_variable(symbol, data))
        self.buffers.append(Buffer("", Contents(element_bytes=4, count=8)))  # the grid barrier

        self.banks = [sections.get(banks.get(number, ""), bytearray()) for number in range(BANKS)]
        first = self.banks[0] = bytearray(BANK_BYTES)
        for (offset, size), value in zip(
            kernel.interface.parameters, arguments.parameters, strict=True
        ):
            first[offset : offset + size] = value.filled(addresses)
        self._describe_launch(launch, device)
        reserved = RESERVED_SHARED_BYTES * (cubin.architecture >= 90)
        static = static_shared_bytes(kernel)
        self.shared_end = reserved + static + launch.shared_bytes

    def _describe_launch(self, launch: Launch, device: Device) -> None:
        barrier = address_of(len(self.buffers) - 1) * launch.cooperative
        words = {
            "block": launch.block,
            "grid": launch.grid,
            "shared": (0, SHARED_WINDOW),
            "local": (0, LOCAL_WINDOW),
            "stack": (STACK_TOP,),
            "dynamic": (launch.shared_bytes,),
            "sms": (device.sm_count,),
            "sync": (barrier >> 32, barrier % 2**32),
        }
        since = max(x for x in _DRIVER_OFFSETS if x <= self._cubin.architecture)
        for name, offset in _DRIVER_OFFSETS[since].items():
            struct.pack_into(f"<{len(words[name])}I", self.banks[0], offset, *words[name])

    def _relocated(self, name: str) -> bytearray:
        section = self._cubin.sections.get(name)
        data = bytearray(section.data if section else b"")
        for offset, symbol, addend in self._cubin.relocations(name):
            if offset + 8 > len(data):
                raise InputError(f"{self._cubin.path} is damaged")
            (stored,) = struct.unpack_from("<q", data, offset)
            struct.pack_into("<q", data, offset, self._address(symbol) + (addend or stored))
        return data

    def _address(self, symbol: Symbol) -> int:
        functions = {"vprintf": PRINTF, "__assertfail": ASSERT}
        return self._addresses.get(symbol.name) or functions.get(symbol.name, symbol.offset)

    def word(self, key: Hashable) -> int:
        """The value of one of a program's constants."""
        match key:
            case ("bank", int(bank), int(offset)):
                return int.from_bytes(self.banks[bank % BANKS][offset : offset + 4], "little")
            case (half, str(name)):
                return self._addresses.get(name, 0) >> 32 * (half == "hi") & 0xFFFFFFFF
        assert isinstance(key, int)
        return key


def _variable(symbol: Symbol, start: bytes) -> Buffer:
    data = None
    if start:
        data = np.zeros(symbol.size_bytes, dtype=np.uint8)
        data[: len(start)] = np.frombuffer(start, dtype=np.uint8)
    return Buffer(symbol.name, Contents(element_bytes=1, count=symbol.size_bytes), data)
