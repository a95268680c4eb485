"""kernels/transpose.cu: coalesced reads of a row-major matrix, and scattered writes."""

from perfmodel._family import Family
from perfmodel._toolchain import KERNELS
from perfmodel.families._elementwise import launch_elementwise
from perfmodel.families._requests import WARP, WORD_BYTES, strided
from perfmodel.symbolic import Min, where

family = Family("transpose", "turns a row-major FP32 matrix into a column-major one")
m, n = family.size("m", "rows", 2**31 - 1), family.size("n", "columns", 2**31 - 1)
store = strided(Min(WARP, n), 1, m)
blocks, warps = launch_elementwise(
    family, m * n, WORD_BYTES, store, partial=where(m > 1, 1, 0), instructions=44
)
family.kernel(
    KERNELS / "transpose.cu",
    output=("fp32", m * n),
    inputs=[("fp32", m * n)],
    arguments=[m, n, blocks, warps],
    records_spans=True,
)
