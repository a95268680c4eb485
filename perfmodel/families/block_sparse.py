"""kernels/block_sparse.cu: C = A B where B (dsd) or C (dds) holds only some blocks.

A node is one tile of C over one slice of its sum. A thread block computes it, in steps of 128 bytes
of k. The partitioner's weights appear here as traffic: each node's operands, and its partial.
"""

from sympy import Eq, Expr, sqrt

from perfmodel._demand import Demand
from perfmodel._elements import ELEMENT_BYTES
from perfmodel._family import Family
from perfmodel._toolchain import KERNELS
from perfmodel.families import _masks
from perfmodel.families._requests import LINE_BYTES, SECTOR_BYTES, WARP
from perfmodel.families._sparsity import Sparsity
from perfmodel.symbolic import Max, Min, ceil_div, clamp, pow2_factor, where

WARPS, WARP_ROWS, STAGES, DSD_ROWS = 4, 16, 3, 64
STEP_BYTES, CHUNK_BYTES, PARTIAL_BYTES, MOST_SIZE = 128, 16, 4, 2**30
ADDING_THREADS, ADDING_LOADS, CHECKED_SLICES = 256, 8, 32

family = Family("block_sparse", "C = A B where B (dsd) or C (dds) is block-sparse")
gpu, term, compiled = family.gpu, family.term, family.compiled
m = family.size("m", "rows of A and C", MOST_SIZE)
k = family.size("k", "columns of A, rows of B", MOST_SIZE)
n = family.size("n", "columns of B and C", MOST_SIZE)
mode = family.choice("mode", ("dsd", "dds"), "dsd: B is sparse. dds: C is")
dtype = family.choice("dtype", ("fp16", "fp32"), "fp16 runs on tensor cores; sums are FP32")
block = family.number("block", "side of a block: 16, 32 or 64", 32, least=16, most=64)
split = family.choice("split", ("col", "row"), "what neighbouring nodes share of C")
slices = family.number("slices", "P: parts of each sum, which a second kernel adds", 1, most=1024)
family.require(Eq(pow2_factor(block), block), "block must be 16, 32 or 64", "not {block}")
dsd, by_rows, half = mode["dsd"], split["row"], dtype["fp16"]
mask = Sparsity(family, ceil_div(where(dsd > 0, k, m), block), ceil_div(n, block))
nnz = mask.nnz

# The work.
element_bytes = term("element_bytes", dtype.pick(ELEMENT_BYTES), "of A, B and C")
run_bytes = term("run_bytes", block * element_bytes, "of one row of a block")
k_blocks = term("k_blocks", ceil_div(k, block), "along k")
tile_rows = term("tile_rows", where(dsd > 0, DSD_ROWS, block), "of C in a node")
row_tiles = term("row_tiles", where(dsd > 0, ceil_div(m, DSD_ROWS), 1), "that repeat each piece")
pieces = term("pieces", where(dsd > 0, mask.columns, nnz), "sums: B's columns, or C's blocks")
nodes = term("nodes", row_tiles * pieces * slices, "one for each thread block")
outputs = term("outputs", block * where(dsd > 0, m * mask.columns, nnz * block), "elements of C")
products = row_tiles * nnz * where(dsd > 0, 1, k_blocks)
products = term("products", products, "of a tile of A and a block of B")
fmas = term("fmas", nnz * block**2 * where(dsd > 0, m, k), "useful FMAs")
peak = dtype.pick({"fp16": gpu.peak_fp16_fmas_per_cycle, "fp32": gpu.fp32_lanes})
term("t_fp_s", fmas / (peak * gpu.sm_count * gpu.clock_hz), "FMAs alone, at the peak")

busy = where(dsd > 0, Min(nnz, mask.used_columns * slices), nnz * Min(slices, k_blocks))
busy = term("busy_nodes", row_tiles * busy, "that have a product; the rest write zeros")
most_blocks = ceil_div(where(dsd > 0, mask.longest, k_blocks), slices)
most_blocks = term("most_blocks", most_blocks, "products of the longest node")
most_steps = term("most_steps", ceil_div(most_blocks * run_bytes, STEP_BYTES), "its steps")
steps = products * run_bytes / STEP_BYTES + busy * Max(0, 1 - run_bytes / STEP_BYTES) / 2
steps = clamp(steps, busy, busy * most_steps)
steps = term("steps", steps, "of all nodes; a last one that can be short is so by half")

# One step of one node.
depth = STEP_BYTES / element_bytes
step_fmas = term("step_fmas", tile_rows * block * depth, "with the zeros beyond the edges")
copies = (tile_rows + block) * STEP_BYTES / (WARP * CHUNK_BYTES)
copies = term("step_copies", copies, "requests that bring A and B into shared memory")
# fp16: a fragment of A and block / 16 of B, at 4 wavefronts each. fp32: for 4 of k, a lane reads
# 4 rows of A at 4 wavefronts, and block / 8 of B at 2, since its neighbours read the same.
rounds = tile_rows / WARP_ROWS * depth / where(half > 0, 16, 4)
step_loads = rounds * where(half > 0, 1 + block / 16, 4 + block / 8)
step_loads = term("step_loads", step_loads, "from shared memory")
step_wavefronts = copies + rounds * where(half > 0, 4 + block / 4, 16 + block / 4)
step_wavefronts = term("step_wavefronts", step_wavefronts, "of those copies and loads")
registers = compiled("registers", 128, "registers of a thread")
in_step = 100 + (1 - half) * step_fmas / (WARPS * WARP)
loop_instructions = compiled("loop_instructions", in_step, "of a warp in a step")
loop_cycles = compiled("loop_cycles", 150 + loop_instructions, "a lone warp's cycles for those")
setup_instructions = compiled("setup_instructions", 160, "before the first step")
setup_cycles = compiled("setup_cycles", 550, "a lone warp's cycles for those")
item_instructions = compiled("item_instructions", 3 * block, "after the last step")
item_cycles = compiled("item_cycles", 9 * block, "a lone warp's cycles for those")

# How the nodes fill the SMs. The longest of each row of tiles starts first.
shared_bytes = term("shared_bytes", STAGES * (tile_rows + block) * STEP_BYTES, "of a thread block")
resident = Max(1, family.resident_blocks(WARPS * WARP, registers, shared_bytes))
sm_nodes = term("sm_nodes", ceil_div(nodes, gpu.sm_count), "of the busiest SM")
running = term("running_nodes", Min(resident, sm_nodes), "on it at once")
fills = term("fills", Max(1, nodes / (gpu.sm_count * running)), "of the GPU by nodes")
ends = (setup_instructions + item_instructions) / loop_instructions
ends = term("end_steps", ends, "a node's start and end, in steps' worth of work")
mean_length = term("mean_length", steps / nodes + ends, "of a node, in steps")
excess = term("excess_length", most_steps + ends - mean_length, "of the longest over that")
late = by_rows * clamp((fills - 1) * (1 - 1 / row_tiles))
late = term("late_share", late, "of that excess, what is left when the other nodes have ended")
sm_length = sm_nodes * mean_length + excess * (1 / fills + late)
sm_length = term("sm_length", sm_length, "the busiest SM's work, in steps")
serial_length = ceil_div(sm_nodes, running) * mean_length + late * excess
waves = term("waves", Max(1, serial_length / (mean_length + excess)), "in longest nodes")

# Traffic. Every product fetches both its operands from L2.
a_bytes = mask.used_rows * run_bytes * where(dsd > 0, m, k_blocks * block)
a_bytes = term("a_bytes", a_bytes, "of A that the mask needs")
b_bytes = block * run_bytes * where(dsd > 0, nnz, mask.used_columns * k_blocks)
b_bytes = term("b_bytes", b_bytes, "of B that it needs")
a_read = term("a_read_bytes", run_bytes * where(dsd > 0, nnz * m, products * block), "from L2")
b_read = term("b_read_bytes", products * block * run_bytes, "from L2")
is_split = term("is_split", where(slices > 1, 1, 0), "1 if a second kernel adds partials")
c_bytes = term("c_bytes", outputs * element_bytes, "of C")
partial_bytes = term("partial_bytes", is_split * PARTIAL_BYTES * slices * outputs, "of all nodes")
write_bytes = term("write_bytes", where(is_split > 0, partial_bytes, c_bytes), "by the nodes")
write_run = where(dsd > 0, block * where(is_split > 0, PARTIAL_BYTES, element_bytes), LINE_BYTES)

# A row of a step is one request, unless it is gathered from several blocks or straddles two lines.
gathered = term("gathered_runs", Max(1, dsd * LINE_BYTES / run_bytes), "in a row of a step")
in_order = where(dsd > 0, mask.adjacency, 1)
a_runs = term("a_runs", gathered - in_order * (gathered - 1), "of those, in different lines of A")
off_line = 1 - Min(1, run_bytes * where(dsd > 0, 1, pow2_factor(k_blocks)) / LINE_BYTES)
straddling = term("straddling", in_order * off_line, "share of the rows that start within a line")
lines = a_read * (a_runs + straddling) + b_read * (gathered + (1 - dsd) * straddling)
lines = term("l2_read_lines", lines / LINE_BYTES, "read requests to L2")
# Neighbouring nodes read the operand that they share in step; dsd's columns need other parts of A.
in_step_bytes = where(by_rows > 0, (1 - dsd) * (a_read - a_bytes), b_read - b_bytes)

# L2 holds whole lines, also of A's sparsely used ones.
idle_bytes = a_bytes * (Min(mask.rows / mask.used_rows, a_runs) - 1)
idle_bytes = term("idle_line_bytes", idle_bytes, "in lines of A beside what is needed")
reused_bytes = a_bytes * clamp(a_read / a_bytes - 1) + b_bytes * clamp(b_read / b_bytes - 1)
reused_bytes = term("footprint_shared_bytes", reused_bytes, "that several nodes read")
room_bytes = a_bytes + b_bytes + idle_bytes + c_bytes + partial_bytes
room_bytes = term("room_bytes", room_bytes + (gpu.l2_shared_ratio - 1) * reused_bytes, "in L2")
# Each fill of the GPU sweeps the operand that neighbours do not share, or a dds slice of it.
swept_bytes = term("swept_bytes", where(by_rows > 0, b_bytes, a_bytes), "of that operand")
swept_slices = where(dsd > 0, 1, slices)
sweeps = where(dsd * by_rows > 0, Min(row_tiles, fills), Max(1, fills / swept_slices))
sweeps = term("sweeps", sweeps, "over it, one after another")
sharers = where(by_rows > 0, mask.used_rows, mask.used_columns) / sweeps
reach = 1 - (1 - Min(1, nnz / (mask.used_rows * mask.used_columns))) ** sharers
reach = where(dsd * by_rows > 0, 1, reach * (1 - mask.adjacency) + mask.adjacency / sweeps)
reach = term("reach", reach, "the share of it that one sweep reads; a band moves on")
lost = 1 - family.l2_keeps(gpu.l2_shared_ratio * swept_bytes / swept_slices)
reread_bytes = lost * swept_bytes * Max(0, sweeps * reach - 1)

# The longest node's chain. Its warps run in step, so each waits for the others' turns in L1 too.
# Its own issue slots and turns are among the units' busy times.
step_cycles = loop_cycles + step_wavefronts * (1 - 1 / WARPS) - loop_instructions / running
step_cycles = term("step_cycles", step_cycles, "that a step waits within the SM")
missed = 1 - family.warm * family.l2_keeps(room_bytes)
missed = term("missed_share", missed, "of the steps, those whose copies come from DRAM")


def exposed_waits(latency_cycles: Expr) -> Expr:
    """Two steps' copies are in flight, and one step's work hides part of their latency."""
    ahead = STAGES - 1
    waits = Max(0, 1 - step_cycles / latency_cycles) * Max(0, most_steps - ahead) / ahead
    return where(gpu.has_async_copy > 0, waits, most_steps - 1)


dram_waits = missed * exposed_waits(gpu.dram_latency_s * gpu.clock_hz)
dram_waits = term("step_dram_waits", dram_waits, "that the stages do not hide")
l2_waits = term("step_l2_waits", (1 - missed) * exposed_waits(gpu.l2_latency_cycles), "the same")
index_waits = 1 + dsd * ceil_div(most_blocks, WARP)
index_waits = term("index_waits", index_waits, "for its piece, and for 32 block rows at a time")
sum_requests = WARPS * WARP_ROWS * block * PARTIAL_BYTES / LINE_BYTES
stores = slices * outputs / (4 * WARP)
product_s = family.launch(
    Demand(
        blocks=nodes,
        threads_per_block=WARPS * WARP,
        registers=registers,
        shared_bytes=shared_bytes,
        imbalance=sm_length * gpu.sm_count / (nodes * mean_length),
        waves=waves,
        active_warps=WARPS * running,
        fp32_instructions=(1 - half) * steps * step_fmas / WARP,
        tensor_fp16_fmas=half * steps * step_fmas,
        warp_instructions=WARPS
        * (steps * loop_instructions + nodes * (setup_instructions + item_instructions)),
        global_load_requests=steps * copies,
        global_store_requests=stores,
        shared_requests=steps * step_loads + nodes * sum_requests,
        global_load_sectors=(a_read + b_read) / SECTOR_BYTES,
        global_store_sectors=write_bytes / SECTOR_BYTES,
        l1_wavefronts=steps * step_wavefronts + 2 * nodes * sum_requests + 4 * stores,
        footprint_read_bytes=a_bytes + b_bytes,
        footprint_shared_bytes=reused_bytes,
        footprint_write_bytes=write_bytes,
        l2_rival_bytes=is_split * c_bytes + idle_bytes,
        l2_read_bytes=a_read + b_read,
        l2_read_lines=lines,
        l2_multicast_bytes=in_step_bytes,
        l2_write_lines=write_bytes / Min(LINE_BYTES, write_run),
        final_write_share=1,
        dram_reread_bytes=reread_bytes,
        chain_cycles=setup_cycles + item_cycles + most_steps * step_cycles,
        chain_barriers=most_steps + 2,
        chain_l2_waits=index_waits + 1 + dram_waits + l2_waits,
        chain_fresh_waits=1 + index_waits,
        chain_reread_waits=dram_waits,
        lines_per_wait=tile_rows + block,
    )
)

adding_warps, trips = outputs / (4 * WARP), ceil_div(slices, ADDING_LOADS)
adding_cycles = 145 + 140 * trips  # these, its instructions and its registers: nvcc 13.0, sm_90
adding_s = family.launch(
    Demand(
        blocks=ceil_div(outputs, 4 * ADDING_THREADS),
        threads_per_block=ADDING_THREADS,
        registers=56,
        warp_instructions=adding_warps * (35 + 93 * trips),
        global_load_requests=adding_warps * slices,
        global_store_requests=adding_warps,
        global_load_sectors=partial_bytes / SECTOR_BYTES,
        global_store_sectors=c_bytes / SECTOR_BYTES,
        l1_wavefronts=4 * adding_warps * (slices + 1),
        footprint_write_bytes=c_bytes,
        l2_rival_bytes=room_bytes - c_bytes,
        l2_read_bytes=partial_bytes,
        dram_reread_bytes=partial_bytes * (1 - family.l2_keeps(partial_bytes + a_bytes + b_bytes)),
        chain_cycles=adding_cycles,
        chain_l2_waits=trips,
        chain_fresh_waits=0,
        chain_far_waits=trips,
        lines_per_wait=4 * Min(slices, ADDING_LOADS),
    ),
    times=is_split,
)
term("flop_per_s", 2 * fmas / (product_s + adding_s), "useful arithmetic")
family.note(f"more than {CHECKED_SLICES} slices have not been timed", slices > CHECKED_SLICES)

padded_m = where(dsd > 0, m, mask.rows * block)
padded_k, padded_n = block * k_blocks, block * mask.columns
family.kernel(
    KERNELS / "block_sparse.cu",
    output=(dtype, outputs),
    inputs=[
        (dtype, padded_m * padded_k),
        (dtype, where(dsd > 0, nnz * block**2, padded_k * padded_n)),
        ("fp32", Max(1, partial_bytes / PARTIAL_BYTES)),
        ("int32", 4 * pieces),
        ("int32", nnz),
        ("int32", mask.cells),
    ],
    arguments=[padded_m, padded_k, padded_n, nnz, slices, by_rows],
    defines=["mode", "dtype", "block"],
    tolerance=sqrt(k) * (dtype.pick({"fp16": 2**-8, "fp32": 2**-18}) + k * 2**-24),
    contents=_masks.lay_out,
)
