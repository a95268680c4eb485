"""kernels/matmul.cu: what cuBLAS achieves, as a GEMM tiled in shared memory."""

from sympy import sqrt

from perfmodel._demand import Demand
from perfmodel._elements import ELEMENT_BYTES
from perfmodel._family import Family
from perfmodel._toolchain import KERNELS
from perfmodel.families._library_kernel import WIDEST_BYTES, Kernel, Problem
from perfmodel.families._library_tiles import PARTIAL_BYTES, Chooser, usual_depth
from perfmodel.families._requests import WARP
from perfmodel.symbolic import Max, Min, ceil_div, clamp, floor_div, where

MOST_SIDE, LONG_S = 1024, 50e-6
ADDING_THREADS, ADDING_LOADS = 512, 8  # of the kernel that adds the parts; loads in flight

family = Family("matmul", "what cuBLAS achieves")
gpu, term = family.gpu, family.term
p = Problem(family)
m, n, k, batch, dtype, in_bytes = p.m, p.n, p.k, p.batch, p.dtype, p.in_bytes
operand_sets = family.number("operand_sets", "sets of A and B that launches cycle through", 1)
pins = {name: family.given(name) for name in ("tile_m", "tile_n", "tile_k", "stages", "split_k")}
kernel = Kernel(family, p, pinned=sum(pins.values()))
bulk = kernel.bulk
family.require(dtype["bf16"] <= gpu.has_bf16_mma, "no bf16 tensor cores", "try dtype=fp16")
family.require((dtype["tf32"] <= 0) | (kernel.peak > 0), "no tf32 tensor cores", "try dtype=fp32")
family.require(kernel.peak > 0, "no fp16 tensor cores", "try dtype=fp32")
peak_s = term(
    "t_fp_s", p.fmas / (kernel.peak * gpu.sm_count * gpu.clock_hz), "FMAs alone, at the peak"
)

tile_k = family.number("tile_k", "depth of a step of k", usual_depth(p, kernel), most=MOST_SIDE)
best_m, best_n, best_split = Chooser(family, p, kernel, tile_k, pins).best()
tile_m = family.number("tile_m", "rows of C that a block computes", best_m, most=MOST_SIDE)
tile_n = family.number("tile_n", "columns of C that it computes", best_n, most=MOST_SIDE)
split_k = family.number("split_k", "parts of k, which a second kernel adds", best_split, most=2**16)
area = term("tile_area", tile_m * tile_n, "sums of a block")
family.require(split_k <= k, "split_k is above k", "{split_k} parts of {k}")
family.require(4 * area <= 3 * gpu.registers_per_sm, "too many registers", "for {tile_area} sums")
stage_bytes = term("stage_bytes", (tile_m + tile_n) * tile_k * in_bytes, "of A and B in a step")
copies_ahead = (gpu.has_async_copy > kernel.vectors) & (kernel.access_bytes >= 4)
deepest = where(bulk > 0, 16, where(copies_ahead, 4, 2))
fitting = clamp(floor_div(gpu.max_shared_bytes_per_block, stage_bytes), 1, deepest)
stages = family.number("stages", "steps whose operands are in shared memory", fitting, most=64)

tiles = term("tiles", batch * ceil_div(m, tile_m) * ceil_div(n, tile_n), "of C")
runs = term("runs", tiles * split_k, "of the k loop")
steps = term("steps", ceil_div(k, split_k * tile_k), "in a run")
threads = term("threads", where(bulk > 0, 384, where(area > 128 * 128, 256, 128)), "of a block")
registers = where(bulk > 0, 168, Min(255, 64 + area / threads))
registers = term("tile_registers", registers, "of a thread: sums, fragments and addresses")
resident = Max(1, family.resident_blocks(threads, registers, stages * stage_bytes))
sm_runs = term("sm_runs", ceil_div(runs, gpu.sm_count), "of the busiest SM")
running = term("running_blocks", Min(resident, sm_runs), "on it at once")
waves = term("waves", ceil_div(sm_runs, running), "of runs, one after another")
padded_fmas = term("padded_fmas", runs * steps * area * tile_k, "FMAs, with the tiles' overhang")
term("tile_efficiency", p.fmas / padded_fmas, "what tile quantisation leaves")
term("wave_efficiency", runs / (sm_runs * gpu.sm_count), "what wave quantisation leaves")
step_cycles = Max(tile_k * kernel.busy_cycles(tile_m, tile_n), kernel.least_step_cycles / running)
step_cycles = term("step_cycles", step_cycles, "of an SM, for one block's step")
# Between two tiles an SM's arithmetic stops, unless another block on it has work.
between_cycles = (1 - 1 / sm_runs) * kernel.between_cycles(area) / running
run_cycles = term("run_cycles", steps * step_cycles + between_cycles, "of an SM, for one run")

# Each column of tiles reads A, and each row of them B. Nothing is read beyond the edges.
a_bytes, b_bytes = batch * m * k * in_bytes, batch * n * k * in_bytes
operand_bytes = term("operand_bytes", a_bytes + b_bytes, "of A and B")
c_bytes = term("c_bytes", batch * m * n * p.out_bytes, "of C")
shares_a = term("shares_a", kernel.paired * where(tile_m > tile_n, 1, 0), "1 if a pair shares A")
a_reads, b_reads = (
    ceil_div(n, (1 + shares_a) * tile_n),
    ceil_div(m, (1 + kernel.paired - shares_a) * tile_m),
)
a_read_bytes = term("a_read_bytes", a_bytes * a_reads, "of A, from L2")
b_read_bytes = term("b_read_bytes", b_bytes * b_reads, "of B, from L2")
l2_bytes = term("l2_read_bytes", a_read_bytes + b_read_bytes, "from L2 to the SMs")
fetch_cost = (a_read_bytes * kernel.a.fetch_cost + b_read_bytes * kernel.b.fetch_cost) / l2_bytes
shared_bytes = where(n > 2 * tile_n, a_bytes, 0) + where(m > 2 * tile_m, b_bytes, 0)
shared_bytes = term("footprint_shared_bytes", shared_bytes, "that more than a pair of SMs read")
# A wave works on a patch of C that is near square. L2 serves the next one if it holds an operand.
patch = sqrt(Min(tiles / batch, gpu.sm_count * running) * area)
patch = term("patch_side", patch, "of the part of C that a wave computes")
patches_bytes = a_bytes * Max(1, n / Max(patch, patch**2 / m))
patches_bytes += b_bytes * Max(1, m / Max(patch, patch**2 / n))
lost = 1 - family.l2_keeps(gpu.l2_shared_ratio * Min(m, n) * k * in_bytes)

is_split = term("is_split", where(split_k > 1, 1, 0), "1 if a second kernel adds parts")
partial_bytes = term("partial_bytes", PARTIAL_BYTES * split_k * batch * m * n, "of the parts' sums")
waits = term("waits", 1 + (steps - 1) / Max(1, stages - 1), "for operands, in a run")
product_s = family.launch(
    Demand(
        blocks=where(bulk > 0, Min(runs, gpu.sm_count), runs),
        threads_per_block=threads,
        registers=registers,
        shared_bytes=stages * stage_bytes,
        host_calls=gpu.library_host_ratio,
        imbalance=sm_runs * gpu.sm_count / runs,
        waves=waves,
        active_warps=running * threads / WARP,
        fp32_instructions=dtype["fp32"] * padded_fmas / WARP,
        tensor_fp16_fmas=p.half * padded_fmas,
        tensor_tf32_fmas=dtype["tf32"] * padded_fmas,
        fastest_mma=bulk,
        warp_instructions=0,  # cuBLAS's code is closed: what its issue costs is among the stalls
        stall_cycles=runs * run_cycles - padded_fmas / kernel.rate,
        prologue_cycles=kernel.prologue_cycles,
        footprint_read_bytes=operand_bytes,
        footprint_shared_bytes=shared_bytes,
        footprint_write_bytes=c_bytes,
        l2_rival_bytes=(operand_sets - 1)
        * (operand_bytes + (gpu.l2_shared_ratio - 1) * shared_bytes),
        l2_read_bytes=l2_bytes,
        l2_multicast_bytes=l2_bytes - operand_bytes,
        l2_rate_ratio=gpu.library_l2_ratio / fetch_cost,
        l2_write_bytes=kernel.store_cost * where(is_split > 0, partial_bytes, c_bytes),
        final_write_share=1,
        dram_reread_bytes=gpu.library_reread_ratio * lost * (patches_bytes - operand_bytes),
        dram_rate_share=gpu.library_dram_share,
        chain_l2_waits=waits,
        chain_fresh_waits=waits / Min(waves, l2_bytes / operand_bytes),
    )
)
adding_waits = ceil_div(split_k, ADDING_LOADS)
adding_s = family.launch(
    Demand(
        blocks=Min(4 * gpu.sm_count, ceil_div(batch * m * n, ADDING_THREADS)),
        threads_per_block=ADDING_THREADS,
        prologue_cycles=gpu.library_reduce_cycles,
        l2_read_bytes=partial_bytes,
        l2_write_bytes=c_bytes,
        dram_reread_bytes=2 * partial_bytes * (1 - family.l2_keeps(partial_bytes)),
        chain_l2_waits=adding_waits,
        chain_fresh_waits=0,
        chain_far_waits=adding_waits,
    ),
    times=is_split,
)
term("flop_per_s", 2 * p.fmas / (product_s + adding_s), "useful arithmetic")
term("weight_bytes", b_bytes, "of B: what `compare` keeps `copies` of")

family.show("tile", "{tile_m}x{tile_n}x{tile_k} stages={stages} split_k={split_k}")
unit = WIDEST_BYTES / Min(in_bytes, p.out_bytes)
family.suggest(
    "padding",
    m=where((p.a_transposed > 0) & (m > 1), unit * ceil_div(m, unit), m),
    n=where(n > 1, unit * ceil_div(n, unit), n),
    k=where((p.a_transposed <= p.b_transposed) & (k > 1), unit * ceil_div(k, unit), k),
)
# Others have timed long FP32 products, and 16-bit layers as a transformer has them.
streaming_s = (operand_bytes + c_bytes) / gpu.peak_dram_bytes_per_s
whole_sectors = Min(p.a_alignment, p.b_alignment) >= 64
family.regime("pinned", sum(pins.values()) > 0)
family.regime("misaligned", kernel.narrow > 0)
family.regime("tf32", dtype["tf32"] > 0)
family.regime("fp32_long", dtype["fp32"] * Max(peak_s, streaming_s) > LONG_S)
family.regime("fp32_short", dtype["fp32"] > 0)
family.regime("16bit_layer", whole_sectors & (p.b_transposed > p.a_transposed) & (batch <= 1))
family.regime("16bit_other", p.half > 0)

codes = {name: code for code, name in enumerate(ELEMENT_BYTES)}
types = dtype.pick(codes), p.out_dtype.pick(codes)
rounding = p.out_dtype.pick({"bf16": 2**-5, "fp16": 2**-8, "tf32": 2**-18, "fp32": 2**-18})
family.kernel(
    KERNELS / "matmul.cu",
    output=(p.out_dtype, batch * m * n),
    inputs=[(dtype, batch * m * k), (dtype, batch * k * n)],
    arguments=[m, n, k, batch, p.a_transposed, p.b_transposed, *types, *pins.values()],
    tolerance=sqrt(k) * (rounding + k * 2**-24),
    operand_sets=operand_sets,
    libraries=["cublasLt", "cublas"],
)
