"""The kind of kernel that cuBLAS runs for a problem, and what that kind spends on each step.

Type and alignment decide it. Where every row starts on 16 bytes, Hopper and Blackwell run *bulk*
kernels: persistent, and fed by bulk copies. Otherwise threads stage the tiles, and where rows are
misaligned their requests are *narrow*: that is the cliff at odd sizes. Cycles are those of one SM.
"""

from dataclasses import dataclass

from sympy import Expr

from perfmodel._elements import ELEMENT_BYTES
from perfmodel._family import Family
from perfmodel.families._requests import LINE_BYTES
from perfmodel.symbolic import Max, Min, pow2_factor, where

gpu = Family.gpu
TYPES = ("bf16", "fp16", "tf32", "fp32")
WIDEST_BYTES, MOST_SIZE = 16, 2**31 - 1
# Read from the names of the kernels that cuBLAS 13 ran on H100.
LEAST_BULK_TF32_FMAS, LEAST_BULK_TF32_K = 2**28, 128
MOST_VECTORS, LEAST_VECTOR_COLUMNS = 16, 4096


class Problem:
    def __init__(self, family: Family) -> None:
        term = family.term
        self.m = m = family.size("m", "rows of A and C", MOST_SIZE)
        self.n = n = family.size("n", "columns of B and C", MOST_SIZE)
        self.k = k = family.size("k", "columns of A, rows of B", MOST_SIZE)
        self.dtype = dtype = family.choice("dtype", TYPES, "type of A and B; sums are FP32")
        self.out_dtype = family.choice("out_dtype", TYPES, "type of C", like=dtype)
        layout = family.choice("layout", ("nt", "nn", "tn", "tt"), "t: A or B is transposed")
        self.batch = family.number("batch", "independent products", default=1)
        self.a_transposed = layout["tn"] + layout["tt"]
        self.b_transposed = layout["nt"] + layout["tt"]
        self.half = dtype["bf16"] + dtype["fp16"]
        self.in_bytes = term("in_bytes", dtype.pick(ELEMENT_BYTES), "of an element of A and B")
        self.out_bytes = term("out_bytes", self.out_dtype.pick(ELEMENT_BYTES), "of one of C")
        self.fmas = term("fmas", self.batch * m * n * k, "useful FMAs")

        def alignment(name: str, length: Expr, element_bytes: Expr) -> Expr:
            own = Min(LINE_BYTES, element_bytes * pow2_factor(length))
            own = where(length > 1, own, LINE_BYTES)  # a vector may be read either way
            return term(f"{name}_alignment_bytes", own, f"that rows of {name.upper()} start on")

        self.a_alignment = alignment("a", where(self.a_transposed > 0, m, k), self.in_bytes)
        self.b_alignment = alignment("b", where(self.b_transposed > 0, k, n), self.in_bytes)
        self.c_alignment = alignment("c", n, self.out_bytes)


@dataclass(frozen=True)
class Staging:
    """What it costs to bring an operand into shared memory."""

    copy_cycles: Expr  # for each element
    fetch_cost: Expr  # on the way from L2, over that of whole lines


class Kernel:
    def __init__(self, family: Family, problem: Problem, pinned: Expr) -> None:
        self._term, self._problem = family.term, problem
        self._classify(pinned)
        self._rate()
        self.a = self._staging("a", problem.a_alignment, problem.a_transposed)
        self.b = self._staging("b", problem.b_alignment, 1 - problem.b_transposed)
        self._ends()

    def _classify(self, pinned: Expr) -> None:
        term, p = self._term, self._problem
        alignment = Min(p.a_alignment, p.b_alignment, p.c_alignment)
        narrow = where(alignment < WIDEST_BYTES, 1 - p.dtype["fp32"], 0)
        self.narrow = term("narrow", narrow, "1 if tensor cores must do without 16-byte copies")
        access_bytes = where(self.narrow > 0, Min(4, alignment), WIDEST_BYTES)
        self.access_bytes = term("access_bytes", access_bytes, "that a thread copies at once")
        large = (p.fmas >= LEAST_BULK_TF32_FMAS) & (p.k >= LEAST_BULK_TF32_K)
        bulk = gpu.has_async_mma * (1 - self.narrow) * (p.half + where(large, p.dtype["tf32"], 0))
        self.bulk = term("bulk", bulk, "1 for a persistent kernel that bulk copies feed")
        self.fine = term("fine", self.bulk * p.half, "1 if its tiles come in steps of 8")
        paired = self.bulk * gpu.has_paired_mma
        self.paired = term("paired", paired, "1 if two SMs share the longer side of their tiles")
        few = (p.m <= MOST_VECTORS) & ((p.b_transposed > 0) | (p.n >= LEAST_VECTOR_COLUMNS))
        vectors = where(p.m <= 1, 1 - self.bulk, where(few, p.dtype["fp32"], 0))
        vectors = where((p.batch <= 1) & (pinned <= 0), vectors, 0)
        self.vectors = term("vectors", vectors, "1 for a matrix-vector kernel")

    def _rate(self) -> None:
        term, p = self._term, self._problem
        tf32, fp32 = p.dtype["tf32"], p.dtype["fp32"]
        peak = p.half * gpu.peak_fp16_fmas_per_cycle + tf32 * gpu.peak_tf32_fmas_per_cycle
        self.peak = term("peak_fmas_per_cycle", peak + fp32 * gpu.fp32_lanes, "of an SM")
        by_wmma = p.half * gpu.mma_fp16_fmas_per_cycle + tf32 * gpu.mma_tf32_fmas_per_cycle
        rate = where(self.bulk + fp32 > 0, self.peak, Min(self.peak, by_wmma))
        self.rate = term("unit_fmas_per_cycle", rate, "of the instructions that this kind uses")
        along_k = tf32 * self.bulk * (1 - self.paired)
        self._along_k = term("needs_k_major", along_k, "1 if its MMA takes only rows along k")
        both = self._along_k * p.a_transposed * (1 - p.b_transposed)
        share = gpu.library_tensor_share * (1 + both * (gpu.library_transposed_share - 1))
        share = where(fp32 > 0, gpu.library_fp32_share, share)
        # Where a card halves the architecture's rate, the loop loses no more cycles than elsewhere.
        cycles = 1 / self.rate + (1 / share - 1) / Max(self.rate, by_wmma)
        self.fma_cycles = term("fma_cycles", cycles, "of its loop, for each FMA")

    def _staging(self, name: str, alignment: Expr, across_k: Expr) -> Staging:
        p = self._problem
        straddling = 1 - alignment / LINE_BYTES  # the share of rows that start within a line
        narrow = gpu.library_narrow_straddle_cost * straddling
        narrow += gpu.library_narrow_along_cost * (1 - across_k)
        narrow = gpu.library_narrow_cycles * (1 + narrow) * 4 / self.access_bytes
        wide = (1 - self.bulk) * gpu.library_copy_cycles
        wide += self._along_k * across_k * gpu.library_transpose_cycles
        wide = where(p.dtype["fp32"] > 0, gpu.library_fp32_copy_cycles, wide)
        cycles = where(self.narrow > 0, narrow, wide) * p.in_bytes / LINE_BYTES
        cost = 1 + self.bulk * gpu.library_straddle_cost * straddling
        return Staging(
            self._term(f"{name}_copy_cycles", cycles, "for each element staged"),
            self._term(f"{name}_fetch_cost", cost, "from L2, over that of whole lines"),
        )

    def _ends(self) -> None:
        term, p = self._term, self._problem
        least = gpu.library_step_cycles + (1 - self.bulk) * gpu.library_thread_step_cycles
        least = where(p.dtype["fp32"] > 0, gpu.library_fp32_step_cycles, least)
        self.least_step_cycles = term("least_step_cycles", least, "of one block")
        cost = where(self.bulk > 0, 1, gpu.library_thread_store_ratio)
        cost = where(self.narrow > 0, gpu.library_narrow_store_ratio, cost)
        cost *= 1 + gpu.library_store_straddle_cost * (1 - p.c_alignment / LINE_BYTES)
        self.store_cost = term("store_cost", cost, "of writing C, over that of whole lines")
        # A paired MMA keeps two tiles' sums, so one drains while the next is computed.
        drain = (1 - self.paired) * gpu.library_drain_share * self.store_cost * p.out_bytes
        drain /= gpu.sm_write_bytes_per_cycle
        self.drain_cycles = term("drain_cycles", drain, "lost for each element of C")
        older = gpu.has_async_mma * (1 - self.fine) * (1 - self.vectors)
        self.prologue_cycles = gpu.library_start_cycles + older * gpu.library_older_start_cycles

    def busy_cycles(self, tile_m: Expr, tile_n: Expr) -> Expr:
        """For one k. Narrow copies keep L1 busy beside the arithmetic; wide ones get in its way."""
        arithmetic = tile_m * tile_n * self.fma_cycles
        copying = tile_m * self.a.copy_cycles + tile_n * self.b.copy_cycles
        return where(self.narrow > 0, Max(arithmetic, copying), arithmetic + copying)

    def between_cycles(self, area: Expr) -> Expr:
        """From a tile's last step to the next one's first."""
        return area * self.drain_cycles + gpu.library_tile_cycles
