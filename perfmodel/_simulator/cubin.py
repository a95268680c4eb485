"""Reading a cubin, which is an ELF file: its kernels, their parameters, and its variables."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from perfmodel._errors import InputError
from perfmodel._files import MAX_FILE_BYTES

_EM_CUDA = 190
_RELA, _NOBITS, _REL = 4, 8, 9
_OBJECT, _FUNCTION, _IS_ENTRY = 1, 2, 0x10
# Attributes in .nv.info sections, as nvdisasm names them after EIATTR_.
_MAX_THREADS, _PARAM_CBANK, _REQNTID, _KPARAM_INFO, _KPARAM_INFO_V2 = 0x05, 0x0A, 0x10, 0x17, 0x45
_HAS_LENGTH = 4


class Section(NamedTuple):
    name: str
    kind: int
    size_bytes: int
    target: int  # the section that a relocation applies to
    data: bytes


class Symbol(NamedTuple):
    name: str
    section: str  # "" if it is defined elsewhere
    offset: int
    size_bytes: int
    kind: int
    is_kernel: bool


class Relocation(NamedTuple):
    """The address of a symbol goes here."""

    offset: int
    symbol: Symbol
    addend: int


@dataclass(frozen=True)
class Interface:
    parameters: list[tuple[int, int]]  # offset in constant bank 0, and size
    shared_section_bytes: int
    most_threads: int | None  # from __launch_bounds__


class Cubin:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as stream:
                self._read(stream.read(MAX_FILE_BYTES))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except (struct.error, IndexError, KeyError, ValueError):
            raise InputError(f"{path} is not a cubin; `nvcc -cubin` writes one") from None

    def _read(self, data: bytes) -> None:
        header = struct.unpack_from("<5s3xB9xH20xQI6xHHH", data)
        magic, abi, machine, table_offset, flags, entry_bytes, count, names_index = header
        if magic != b"\x7fELF\x02" or machine != _EM_CUDA:
            raise ValueError
        self.architecture: int = flags >> 8 * (abi >= 8) & 255
        starts = range(table_offset, table_offset + count * entry_bytes, entry_bytes)
        rows = [struct.unpack_from("<II16xQQ4xI", data, start) for start in starts]
        names = data[rows[names_index][2] :][: rows[names_index][3]]
        self._listed = [
            Section(
                _name(names, name), kind, size, target, data[start:][: size * (kind != _NOBITS)]
            )
            for name, kind, start, size, target in rows
        ]
        self.sections = {section.name: section for section in self._listed}
        names = self.sections[".strtab"].data
        self._symbols = [
            Symbol(
                _name(names, name),
                self._listed[section].name if section < count else "",
                offset,
                size,
                info & 15,
                info & 15 == _FUNCTION and bool(other & _IS_ENTRY),
            )
            for name, info, other, section, offset, size in struct.iter_unpack(
                "<IBBHQQ", self.sections[".symtab"].data
            )
        ]
        self.kernels = [x.name for x in self._symbols if x.is_kernel and x.section]
        self.variables = {x.name: x for x in self._symbols if x.kind == _OBJECT and x.section}

    def relocations(self, section: str) -> Iterator[Relocation]:
        for table in self._listed:
            if table.kind in (_REL, _RELA) and self._listed[table.target].name == section:
                layout = "<Q4xIq" if table.kind == _RELA else "<Q4xI"
                for offset, symbol, *addend in struct.iter_unpack(layout, table.data):
                    yield Relocation(offset, self._symbols[symbol], sum(addend))

    def interface(self, kernel: str) -> Interface:
        first, parameters, most_threads = 0, {}, None
        for attribute, value in self._attributes(f".nv.info.{kernel}"):
            if attribute == _PARAM_CBANK:
                (first,) = struct.unpack_from("<4xH", value)
            elif attribute in (_KPARAM_INFO, _KPARAM_INFO_V2):
                ordinal, offset, packed = struct.unpack_from("<4xHHI", value)
                size = packed >> 18 if attribute == _KPARAM_INFO else packed & 0xFFFF
                parameters[ordinal] = offset, size
            elif attribute in (_MAX_THREADS, _REQNTID):
                x, y, z = struct.unpack_from("<III", value)
                most_threads = x * y * z
        shared = self.sections.get(f".nv.shared.{kernel}")
        return Interface(
            [(first + offset, size) for _, (offset, size) in sorted(parameters.items())],
            shared.size_bytes if shared else 0,
            most_threads,
        )

    def _attributes(self, section: str) -> Iterator[tuple[int, bytes]]:
        data, at = self.sections[section].data, 0
        while at + 4 <= len(data):
            form, attribute, length = struct.unpack_from("<BBH", data, at)
            length *= form == _HAS_LENGTH
            yield attribute, data[at + 4 : at + 4 + length]
            at += 4 + length


def _name(table: bytes, start: int) -> str:
    return table[start : table.index(0, start)].decode(errors="replace")
