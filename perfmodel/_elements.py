"""The element types of buffers."""

# kernels/harness/elements.cuh numbers them in this order.
ELEMENT_BYTES = {"fp32": 4, "tf32": 4, "fp16": 2, "bf16": 2, "fp64": 8, "int32": 4, "int64": 8}
