"""kernels/convert.cu: rounds FP32 values to the operand type of the wmma kernels."""

from perfmodel._elements import ELEMENT_BYTES
from perfmodel._family import Family
from perfmodel._toolchain import KERNELS
from perfmodel.families._elementwise import launch_elementwise
from perfmodel.families._requests import SECTOR_BYTES, WARP, Request

family = Family("convert", "rounds FP32 values to fp16 or tf32")
n = family.size("n", "values")
dtype = family.choice("dtype", ("fp16", "tf32"), "type of the results")
out_bytes = family.term("element_bytes", dtype.pick(ELEMENT_BYTES), "of a result")
store = Request(sectors=WARP * out_bytes / SECTOR_BYTES, lines=1)
blocks, warps = launch_elementwise(family, n, out_bytes, store, partial=0, instructions=12)
family.kernel(
    KERNELS / "convert.cu",
    output=(dtype, n),
    inputs=[("fp32", n)],
    arguments=[n, blocks, warps],
    defines=["dtype"],
    records_spans=True,
)
