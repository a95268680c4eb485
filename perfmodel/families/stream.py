"""kernels/stream.cu: 16 bytes in and 4 out for each element, in one of three patterns."""

from perfmodel._demand import Demand
from perfmodel._family import Family
from perfmodel._toolchain import KERNELS
from perfmodel.families._requests import LINE_BYTES, SECTOR_BYTES, WARP, Request, strided
from perfmodel.families._work import dealt
from perfmodel.symbolic import Max, Min, ceil_div, mod, where

IN_BYTES, OUT_BYTES, DRAM_ACCESS_BYTES = 16, 4, 64

family = Family("stream", "sums of squares of float4 values: bandwidth against occupancy")
gpu, term, compiled = family.gpu, family.term, family.compiled
n = family.size("n", "float4 values")
pattern = family.choice("pattern", ("interleaved", "strip", "chunked"), "which thread reads what")
strip = family.number("strip", "loads before the stores, under pattern=strip", default=16, most=64)
warps = family.number("warps", "warps in a block, 1 to 32", default=8)
blocks = family.number("blocks", "blocks in the grid", default=gpu.sm_count)
repeats = family.number("repeats", "sweeps in one launch; L1 is empty at the first", default=1)
chunked = pattern["chunked"]

loads = term("trip_loads", where(pattern["strip"] > 0, strip, 1), "a thread's loads in a trip")
registers = compiled("registers", Min(64, 16 + 4 * loads), "registers of a thread")
round_trips = compiled(
    "loop_round_trips", ceil_div(loads, 12), "waits in a trip: registers run out"
)
spills = compiled("loop_spill_accesses", 0, "spill loads and stores in a trip")
loop_instructions = compiled("loop_instructions", 12 + 6 * loads, "instructions in a trip")
loop_cycles = compiled("loop_cycles", 45 + 9 * loads, "a lone warp's cycles in a trip, less waits")
item_cycles = compiled("item_cycles", 100 + 23 * loads, "the same for a last, partial run")
setup_instructions = compiled("setup_instructions", 35, "before the first sweep")
setup_cycles = compiled("setup_cycles", 120, "a lone warp's cycles for those")
SWEEP_INSTRUCTIONS, SWEEP_CYCLES = 10, 65  # to start a sweep, even for a warp without work
resident = Max(1, family.resident_blocks(WARP * warps, registers))
resident = term("running_blocks", resident, "most on an SM at once")

# An item is a warp's trip, or under `chunked` all of its trips.
chunk = term("chunk", ceil_div(n, WARP * warps * blocks), "elements of a thread, under chunked")
item_trips = term("item_trips", where(chunked > 0, chunk, 1), "trips in an item")
work = dealt(family, ceil_div(n, WARP * loads * item_trips), warps, blocks, resident)
passes = term("passes", work.passes, "passes of the busiest block, in one sweep")
sm_items = term("sm_items", work.sm_items, "items of the busiest SM")
sm_warps = term("warps_per_sm", sm_items / work.serial_passes, "warps at work on it")
waves = term("working_waves", work.serial_passes / passes, "of blocks that have work")
imbalance = term("imbalance", sm_items * gpu.sm_count / work.items, "busiest SM over the mean")
trips = term("trips", repeats * passes * item_trips, "trips of the busiest warp")
requests = term("requests", repeats * ceil_div(n, WARP * item_trips) * item_trips, "loads; stores")
lanes = repeats * n / requests
load = strided(lanes, 4, 4 * item_trips).blend(chunked, Request(lanes / 2, 4, 4))
store = strided(lanes, 1, item_trips).blend(chunked, Request(lanes / 8, 1))
load_lines = term("load_lines", load.lines, "lines of a load")
store_lines = term("store_lines", store.lines, "lines of a store")
store_sectors = term("store_sectors", store.sectors, "sectors of a store")

# Between sweeps, what an SM touches may stay in its L1, and what the running blocks do in L2.
sweep_bytes = (IN_BYTES + OUT_BYTES) * WARP * loads * item_trips * passes * sm_warps
sweep_bytes = term("sm_working_set_bytes", sweep_bytes, "in one sweep")
later = 1 - 1 / repeats
missed = term("l1_miss", 1 - later * family.l1_keeps(sweep_bytes), "share of sweeps read from L2")
# Warps drift apart over the sweeps, so even an overflowing L1 spares L2 about half its size.
all_bytes, spared_bytes = (IN_BYTES + OUT_BYTES) * n, gpu.sm_count * gpu.l1_keeps_all_bytes / 2
lost = later * (1 - family.l2_keeps(all_bytes / waves - spared_bytes))
lost = term("l2_miss", lost, "share of sweeps read from DRAM again")
# A store holds the port that serves hits for a cycle a sector. Misses leave that port idle.
store_passes = where(item_trips > 1, store.wavefronts, 1 + (1 - missed) * (store_sectors - 1))
store_passes = term("store_passes", store_passes, "passes through L1 that a store costs")

# Under `chunked` a lane takes half a sector a trip, and the other half if L1 has kept its line.
scattered = term("scattered", where(item_trips > 1, 1, 0), "1 if requests do not coalesce")
open_bytes = LINE_BYTES * sm_warps * (load_lines + gpu.l1_store_share * store_lines)
twice = scattered * (1 - family.l1_keeps(open_bytes, strided=True))
twice = term("fetched_twice", twice, "share of sectors that L1 loses between their halves")
l2_bytes = term("l2_read_bytes", repeats * IN_BYTES * n * missed * (1 + twice), "bytes from L2")
l2_lines = l2_bytes / where(scattered > 0, SECTOR_BYTES, LINE_BYTES)
# If even L2 loses the lanes' lines, an element costs a DRAM read, and a read and write of its sum.
open_bytes = LINE_BYTES * sm_warps * (load_lines + store_lines) * gpu.sm_count / imbalance
thrashed = term("thrashed", scattered * (1 - family.l2_keeps(open_bytes)), "share that L2 loses")
thrashed_bytes = DRAM_ACCESS_BYTES * thrashed * requests
# L2 takes in what it lacks by lone requests too, and fills a sector before writing a part of it.
absent = Max(1 - family.warm * family.l2_keeps(all_bytes), repeats * lost)
fills = scattered * absent * (IN_BYTES + 2 * OUT_BYTES) * n / DRAM_ACCESS_BYTES
# With an even chunk, all lanes reach a new sector in the same trip.
in_step = term("in_step", scattered * (1 - mod(item_trips, 2)), "1 if the lanes miss together")
# A wait is for L2 if any of its lines misses, and some sets overflow long before L1 is full.
some_missed = 1 - later * family.l1_keeps(sweep_bytes, strided=True)
l2_wait = term(
    "l2_wait", some_missed * (1 - in_step * (1 - twice) / 2), "share of waits that are for L2"
)
phases = where(mod(item_trips, 4) > 0, 4 / (1 + in_step), 1)
dram_trips = term("dram_trips", 1 - scattered * (1 - phases / 4), "share of trips on new ground")
waits = term("waits", trips * round_trips, "of the busiest warp")
ragged = pattern["strip"] * Min(1, mod(n, WARP * loads))
tail_cycles = term(
    "tail_cycles", ragged * (item_cycles - loop_cycles), "of a partial run; later sweeps hide them"
)

# Warps without work still start each sweep, on every SM alike.
all_warps = ceil_div(blocks, gpu.sm_count) * gpu.sm_count * warps / imbalance
idle_waves = Max(0, ceil_div(blocks, gpu.sm_count * resident) / waves - 1)
run_s = family.launch(
    Demand(
        blocks=blocks,
        threads_per_block=WARP * warps,
        registers=registers,
        imbalance=imbalance,
        waves=waves,
        active_warps=sm_warps,
        global_load_requests=requests,
        global_store_requests=requests,
        shared_requests=requests * spills / loads,
        warp_instructions=repeats * work.items * item_trips * loop_instructions
        + all_warps * (setup_instructions + repeats * SWEEP_INSTRUCTIONS),
        global_load_sectors=requests * load.sectors,
        global_store_sectors=requests * store_sectors,
        l1_wavefronts=requests * (Max(4, load.wavefronts) + store_passes + spills / loads),
        footprint_read_bytes=IN_BYTES * n,
        footprint_write_bytes=OUT_BYTES * n,
        l2_read_bytes=l2_bytes,
        l2_read_lines=l2_lines,
        l2_write_bytes=requests * (SECTOR_BYTES * store_sectors + LINE_BYTES * spills / loads / 2),
        l2_write_lines=requests * store_lines + fills,
        l2_partial_sectors=scattered * requests * store_sectors,
        final_write_share=1 / trips,
        dram_reread_bytes=repeats * IN_BYTES * n * lost
        + thrashed_bytes * (load_lines + store_lines),
        dram_rewrite_bytes=repeats * OUT_BYTES * n * lost + thrashed_bytes * store_lines,
        chain_cycles=(1 + idle_waves) * (setup_cycles + repeats * SWEEP_CYCLES)
        + trips * loop_cycles
        + tail_cycles,
        chain_l1_waits=waits * (1 - l2_wait),
        chain_l2_waits=waits * l2_wait,
        chain_fresh_waits=waits * dram_trips / repeats,
        chain_reread_waits=waits * Max(dram_trips * lost, thrashed),
        lines_per_wait=loads * load_lines / round_trips,
    )
)

in_flight = IN_BYTES * WARP * loads / round_trips * sm_warps * gpu.sm_count / imbalance
term("bytes_in_flight", in_flight, "when every warp is waiting")
term(
    "bytes_to_fill_bus",
    gpu.dram_read_bytes_per_s * gpu.dram_latency_s,
    "Little's law: what must be in flight for DRAM to reach its rate",
)
term("gb_per_s", repeats * all_bytes / run_s / 10**9, "read and written")
family.show(
    "rate",
    "{gb_per_s} GB/s; {bytes_in_flight} bytes in flight, {bytes_to_fill_bus} fill the bus",
)
family.kernel(
    KERNELS / "stream.cu",
    output=("fp32", n),
    inputs=[("fp32", 4 * n)],
    arguments=[n, repeats, blocks, warps],
    defines=["pattern", "strip"],
    tolerance=2**-20,
    records_spans=True,
)
