"""A launch's arguments and constants, from their spellings to bytes and buffers."""

import ctypes
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from perfmodel._errors import InputError, unknown
from perfmodel._expressions import Expression, split_list
from perfmodel._simulator.engine import Contents, generated
from perfmodel._simulator.kernels import Kernel
from perfmodel._simulator.launches import Launch, whole_number

POINTER_BYTES = 8
MOST_BUFFER_BYTES = 2**39
MOST_BUFFERS, MOST_NESTING, MOST_INLINE_BYTES = 256, 32, 2**28
ELEMENT_KINDS = ("integer", "float", "bfloat")
FILLS = ("fill", "uniform", "randint", "arange", "permutation")
_FILL_ARGUMENTS = {"fill": (1,), "uniform": (2,), "randint": (1,), "arange": (0, 1, 2)}
TYPES = {f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)}
TYPES |= {f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)} | {"bf16": np.dtype("u2")}
_REALS = {"float": "f32", "double": "f64", "__half": "f16", "__nv_bfloat16": "bf16"}
_INTEGER = re.compile(r"(unsigned |signed )?(char|short|int|long|long long)|bool")
_BUFFER = re.compile(r"(?P<type>\w+)\[(?P<count>.*)\](\s*:\s*(?P<fill>\w+)(\((?P<given>.*)\))?)?")


@dataclass(frozen=True)
class Buffer:
    label: str
    contents: Contents
    data: Any = None  # an array, in place of generated contents

    @property
    def size_bytes(self) -> int:
        return self.contents.count * self.contents.element_bytes

    def as_bytes(self) -> bytes:
        return generated(self.contents) if self.data is None else self.data.tobytes()


@dataclass
class Value:
    """Bytes, some of which are to hold the addresses of buffers."""

    data: bytes = b""
    alignment: int = 1
    pointers: list[tuple[int, int, int]] = field(default_factory=list)  # where, buffer, offset

    def filled(self, addresses: Sequence[int]) -> bytes:
        data = bytearray(self.data)
        for at, buffer, offset in self.pointers:
            data[at : at + POINTER_BYTES] = (addresses[buffer] + offset).to_bytes(8, "little")
        return bytes(data)


class Arguments:
    def __init__(self, launch: Launch, kernel: Kernel) -> None:
        self._launch = launch
        self._named: dict[Any, int] = {}
        self.buffers: list[Buffer] = []
        self.parameters: list[Value] = []
        self.variables: dict[str, Value] = {}  # by symbol
        self.notes: list[str] = []
        sizes = [size for _, size in kernel.interface.parameters]
        if len(launch.args) != len(sizes):
            given = len(launch.args)
            raise InputError(f"{kernel.signature} takes {len(sizes)} arguments, not {given}")
        for i, (spelling, kind) in enumerate(zip(launch.args, kernel.types, strict=True)):
            self._label = f"argument {i + 1}"
            try:
                self.parameters.append(self._parameter(spelling, kind, sizes[i]))
            except InputError as error:
                raise InputError(f"{self._label} of {kernel.signature}: {error}") from None
        for name, spelling in launch.constants.items():
            self._label, symbol = name, kernel.variable(name)
            try:
                kind = kernel.variable_types.get(name, "")
                self.variables[symbol.name] = self._variable(spelling, kind, symbol.size_bytes)
            except InputError as error:
                raise InputError(f"the constant {name}: {error}") from None

    def _parameter(self, spelling: Any, kind: str, size_bytes: int) -> Value:
        kind = re.sub(r" ?\b(const|volatile|restrict|__restrict__)\b", "", kind).strip()
        is_pointer = kind.endswith("*") or "(*)" in kind
        number = self._number(spelling)
        if number is not None and is_pointer and number != 0:
            raise InputError(f"it needs a buffer such as f32[1024], not {spelling!s:.60}")
        if number is not None and size_bytes in (1, 2, 4, 8):
            guess = f"{'i' if isinstance(number, Integral) else 'f'}{8 * size_bytes}"
            element = _REALS.get(kind) or (f"i{8 * size_bytes}" if kind else guess)
            if _INTEGER.fullmatch(kind) and kind.startswith(("unsigned", "bool")):
                element = f"u{8 * size_bytes}"
            elif not _INTEGER.fullmatch(kind) and element[0] == "i" and number >= 0:
                element = f"u{8 * size_bytes}"  # an enumeration, or of a type that is not known
            if not kind and number and isinstance(number, Integral) and not self.notes:
                self.notes.append("this kernel has no types: 2 is an integer, and 2.0 a real")
            return _scalar(element, number)
        value = self._value(spelling, 0)
        if value.pointers and (kind in _REALS or _INTEGER.fullmatch(kind)):
            raise InputError(f"it needs a number, not {spelling!s:.60}")
        return _sized(value, size_bytes)

    def _variable(self, spelling: Any, kind: str, size_bytes: int) -> Value:
        is_scalar = kind in _REALS or _INTEGER.fullmatch(kind) or kind.endswith("*")
        if is_scalar and isinstance(spelling, list | tuple) and spelling:
            each = _c_bytes(kind)
            value = _joined([self._parameter(x, kind, each) for x in spelling])
        elif self._number(spelling) is not None:
            return self._parameter(spelling, kind, size_bytes)
        else:
            value = self._value(spelling, 0)
            is_buffer = not isinstance(spelling, list | tuple) and str(spelling)[0] not in "{@"
            points = kind.endswith("*") or (not kind and size_bytes == POINTER_BYTES)
            if value.pointers and is_buffer and not points:
                value = _inline(self.buffers[value.pointers[0][1]])
        if len(value.data) > size_bytes:
            raise InputError(f"it has {size_bytes:,} bytes, and {len(value.data):,} are given")
        return value

    def _number(self, spelling: Any) -> Any:
        """None if it is something else."""
        if isinstance(spelling, Real | np.bool_) or spelling is None:
            return spelling if isinstance(spelling, Real) else int(spelling or 0)
        if not isinstance(spelling, str) or re.search(r"[\[{@:=]|\.npy$", spelling.lower()):
            return None
        words = {"true": 1, "false": 0, "null": 0, "nullptr": 0}
        text = spelling.strip()
        for parse in (
            words.__getitem__,
            lambda x: int(x, 0),
            lambda x: float(x.rstrip("f") or "f"),
        ):
            try:
                return parse(text.lower())
            except (KeyError, ValueError):
                continue
        value = Expression(text)(self._launch.parameters)
        if not isinstance(value, Real):
            raise InputError(f"{spelling!r:.60} is not a number")
        return int(float(value)) if float(value).is_integer() else value

    def _value(self, spelling: Any, depth: int) -> Value:
        if depth > MOST_NESTING:
            raise InputError(f"structs may be nested {MOST_NESTING} deep")
        if spelling is None or (isinstance(spelling, str) and spelling.startswith("null")):
            return _scalar("u64", 0)
        if (number := self._number(spelling)) is not None:
            truth = isinstance(spelling, bool) or spelling in ("true", "false")
            return _scalar(
                "u8" if truth else "i32" if isinstance(number, Integral) else "f32", number
            )
        if isinstance(spelling, np.ndarray):
            known = self._named.get(id(spelling))  # one array passed twice is one buffer
            return self._pointer(known) if known is not None else self._add(spelling, id(spelling))
        text = os.fspath(spelling).strip() if isinstance(spelling, str | os.PathLike) else ""
        if text.startswith("{") and text.endswith("}"):
            spelling = split_list(text[1:-1])
        if isinstance(spelling, list | tuple):
            return _joined([self._value(x, depth + 1) for x in spelling])
        if text.startswith("inline "):
            pointers = self._value(text.removeprefix("inline "), depth + 1).pointers
            if len(pointers) == 1:
                return _inline(self.buffers[pointers[0][1]])
        elif match := re.fullmatch(r"@(\w+)\s*(?:\+(.*))?", text):
            if match[1] not in self._named:
                raise unknown("buffer", match[1], (x for x in self._named if isinstance(x, str)))
            offset = whole_number("an offset", match[2] or 0, self._launch.parameters, 0)
            return self._pointer(self._named[match[1]], offset)
        elif (match := re.fullmatch(r"(\w+)\s*:([^\\]+)", text)) and match[1] in TYPES:
            if (number := self._number(match[2])) is not None:
                return _scalar(match[1], number)
        elif match := re.fullmatch(r"(?:(\w+)\s*=\s*)?(.+)", text):
            if match[2].lower().endswith(".npy"):
                return self._add(self._load(match[2]), match[1])
            if described := _BUFFER.fullmatch(match[2]):
                return self._add(self._contents(described), match[1])
        raise InputError(
            f"cannot read {spelling!r:.60}; write a number, f32[1024], i32[1024]:randint(16), "
            "a .npy file, @name, or a struct as a list"
        )

    def _contents(self, spelling: re.Match[str]) -> Contents:
        element, parameters = spelling["type"].lower(), self._launch.parameters
        if element not in TYPES:
            raise unknown("element type", element, TYPES)
        count = whole_number("a buffer's length", spelling["count"], parameters, 1)
        kind = "bfloat" if element == "bf16" else "float" if element[0] == "f" else "integer"
        fill = spelling["fill"] or ("zeros" if kind == "integer" else "uniform")
        given = [self._number(x) for x in split_list(spelling["given"] or "") if x]
        if not given and fill in ("zeros", "ones", "uniform"):
            fill, given = ("uniform", [-1, 1]) if fill == "uniform" else ("fill", [fill == "ones"])
        if fill not in FILLS:
            raise unknown("fill", fill, [*FILLS, "zeros", "ones"])
        counts = _FILL_ARGUMENTS.get(fill, (0,))
        if len(given) not in counts or not all(x is not None and abs(x) < 2**63 for x in given):
            raise InputError(f"{fill} takes {' or '.join(map(str, counts))} finite numbers")
        first, second = [*(given or [1]), 0][:2]
        if fill == "randint" and (first < 1 or (kind == "integer" and first > _top(element) + 1)):
            raise InputError(f"randint({first}) does not suit {element}")
        sizes = ELEMENT_KINDS.index(kind), TYPES[element].itemsize, count
        return Contents(*sizes, FILLS.index(fill), len(self.buffers), first, second)

    def _load(self, name: str) -> Any:
        path = self._launch.folder / name
        try:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from None
        except (ValueError, EOFError):
            raise InputError(f"{path} is not a .npy file of numbers") from None

    def _add(self, source: Any, name: Any) -> Value:
        data = None
        if not isinstance(source, Contents):
            if not isinstance(source, np.ndarray) or source.dtype.kind not in "biufcV":
                raise InputError("a buffer must be an array of numbers")
            data = np.ascontiguousarray(source, source.dtype.newbyteorder("<"))
            source = Contents(element_bytes=data.itemsize, count=data.size)
        if name in self._named:
            raise InputError(f"two buffers are named {name}; write @{name} to pass one again")
        if name is not None:
            self._named[name] = len(self.buffers)
        self.buffers.append(Buffer(self._label, source, data))
        if self.buffers[-1].size_bytes > MOST_BUFFER_BYTES or len(self.buffers) > MOST_BUFFERS:
            most = f"{MOST_BUFFERS} buffers of {MOST_BUFFER_BYTES >> 30} GiB"
            raise InputError(f"a launch may have {most}")
        return self._pointer(len(self.buffers) - 1)

    def _pointer(self, buffer: int, elements: int = 0) -> Value:
        contents = self.buffers[buffer].contents
        if elements > contents.count:
            raise InputError(f"the buffer has only {contents.count:,} elements")
        pointer = 0, buffer, elements * contents.element_bytes
        return Value(bytes(POINTER_BYTES), POINTER_BYTES, [pointer])


def _top(element: str) -> int:
    return int(np.iinfo(TYPES[element]).max)


def _c_bytes(kind: str) -> int:
    if kind in _REALS:
        return TYPES[_REALS[kind]].itemsize
    word = "void_p" if kind.endswith("*") else kind.split()[-1]
    return ctypes.sizeof(getattr(ctypes, f"c_{word}"))


def _scalar(element: str, number: Any) -> Value:
    if element not in TYPES:
        raise InputError(f"it needs a whole number, not {number}")
    dtype = TYPES[element]
    if element[0] in "iu":
        if not (np.iinfo(dtype).min <= number <= _top(element) and number == math.floor(number)):
            span = f"from {np.iinfo(dtype).min:,} to {_top(element):,}"
            raise InputError(f"it needs a whole number {span}, not {number!s:.40}")
        return Value(dtype.type(int(number)).tobytes(), dtype.itemsize)
    try:
        with np.errstate(over="raise"):
            data = (np.float32 if element == "bf16" else dtype.type)(number).tobytes()
    except (FloatingPointError, OverflowError):
        raise InputError(f"{number!s:.40} is too large for {element}") from None
    return Value(data[-dtype.itemsize :], dtype.itemsize)


def _inline(buffer: Buffer) -> Value:
    if buffer.size_bytes > MOST_INLINE_BYTES:
        raise InputError(f"an array in place may have {MOST_INLINE_BYTES >> 20} MiB")
    return Value(buffer.as_bytes(), buffer.contents.element_bytes)


def _joined(fields: Sequence[Value]) -> Value:
    """As C lays out a struct."""
    data, pointers = bytearray(), []
    for value in fields:
        data += bytes(-len(data) % value.alignment)
        pointers += [(len(data) + at, buffer, offset) for at, buffer, offset in value.pointers]
        data += value.data
    alignment = max((value.alignment for value in fields), default=1)
    return Value(bytes(data) + bytes(-len(data) % alignment), alignment, pointers)


def _sized(value: Value, size_bytes: int) -> Value:
    data = value.data or bytes(1)  # an empty struct has a byte
    if len(data) != size_bytes:
        raise InputError(f"it has {size_bytes} bytes, and what is given has {len(data)}")
    return Value(data, value.alignment, value.pointers)
