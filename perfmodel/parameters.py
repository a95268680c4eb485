"""The parameters of a family: their symbols, and checking the values that users give."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sympy import Add, Expr, Symbol

from perfmodel.errors import InputError, unknown

_SPELLINGS = {
    "half": "fp16",
    "float16": "fp16",
    "f16": "fp16",
    "bfloat16": "bf16",
    "float": "fp32",
    "float32": "fp32",
    "f32": "fp32",
    "single": "fp32",
    "tensorfloat32": "tf32",
    "tfloat32": "tf32",
    "double": "fp64",
    "float64": "fp64",
    "f64": "fp64",
    "int": "int32",
    "i32": "int32",
}


@dataclass(frozen=True)
class Number:
    """A numeric parameter. Its default may be a formula; None makes it required."""

    name: str
    meaning: str
    default: Any
    least: float
    most: float
    whole: bool

    def admits(self, value: float) -> bool:
        return self.least <= value <= self.most and (not self.whole or value.is_integer())

    def check(self, value: Any) -> Any:
        """The value as float64: a fresh array, or a scalar."""
        try:
            given = np.asarray(value)
            if given.dtype.kind in "bcmM":
                raise TypeError
            array = given.astype(np.float64)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{self.name} must be a number, not {value!r:.60}") from None
        exact = not self.whole or given.dtype.kind in "iu" or (array == np.floor(array)).all()
        if array.size and not (exact and self.least <= array.min() and array.max() <= self.most):
            good = (array >= self.least) & (array <= self.most)
            good &= (array == np.floor(array)) | (not self.whole)
            kind = "a whole number" if self.whole else "a number"
            raise InputError(
                f"{self.name} must be {kind} from {self.least:,.16g} to {self.most:,.16g}, "
                f"not {array[~good].flat[0]:.16g}"
            )
        return array[()]

    def inputs(self, checked: Any) -> dict[str, Any]:
        return {self.name: checked, f"{self.name}_given": checked}

    def plain(self, checked: Any) -> int | float:
        return int(checked) if self.whole else float(checked)


@dataclass(frozen=True)
class Choice:
    """A parameter that is one of a few words. The first is the default.

    In formulas each word is a symbol that is 1 when chosen and 0 otherwise: `dtype["fp16"]`.
    """

    name: str
    meaning: str
    options: tuple[str, ...]
    like: str | None = None  # another choice, which gives the default instead

    @property
    def default(self) -> str:
        return self.like or self.options[0]

    @property
    def words(self) -> tuple[str, ...]:
        """The options that have symbols."""
        return self.options

    def __getitem__(self, option: str) -> Symbol:
        if option not in self.words:
            raise unknown(self.name, option, self.words)
        return Symbol(f"{self.name}_{option}", nonnegative=True)

    def pick(self, by_option: Mapping[str, Any]) -> Expr:
        """The formula that equals the chosen option's entry."""
        return Add(*(self[option] * by_option[option] for option in self.words))

    def check(self, value: Any) -> Any:
        """The index of each word among the options."""
        words, positions = np.unique(np.asarray(value, dtype=str), return_inverse=True)
        indices = np.array([self._index(str(word)) for word in words], dtype=np.float64)
        return indices[positions].reshape(np.shape(value))[()]

    def _index(self, word: str) -> int:
        spelt = word.strip().lower().rpartition(".")[2]  # torch.float16, np.float32
        for candidate in (word, spelt, _SPELLINGS.get(spelt)):
            if candidate in self.options:
                return self.options.index(candidate)
        raise InputError(f"{self.name} must be one of {', '.join(self.options)}, not {word!r:.60}")

    def inputs(self, checked: Any) -> dict[str, Any]:
        return {
            f"{self.name}_{option}": (checked == index).astype(np.float64)
            for index, option in enumerate(self.words)
        }

    def plain(self, checked: Any) -> str:
        return self.options[int(checked)]


Parameter = Number | Choice

CACHE = Choice("cache", "whether operands may be in L2, or come from DRAM", ("warm", "cold"))
LOAD = Choice("load", "a short burst, or the clock held at the power limit", ("burst", "sustained"))
LAUNCH = Choice("launch", "from a CUDA graph, or one by one from the host", ("graph", "stream"))
CONDITIONS = {condition.name: condition for condition in (CACHE, LOAD, LAUNCH)}
