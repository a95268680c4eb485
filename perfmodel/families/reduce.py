"""kernels/reduce.cu: a sum in two steps, with a launch, a grid barrier or nothing between them."""

from perfmodel._family import Family
from perfmodel._toolchain import KERNELS
from perfmodel.families._reduction import Reduction
from perfmodel.symbolic import where

family = Family("reduce", "a sum on one GPU, by two launches, a grid barrier or one block")
steps = Reduction(family)
n, blocks, threads = steps.n, steps.blocks, steps.threads
sync = family.choice("sync", ("launch", "grid", "none"), "what stands between the two steps")
finish = family.choice("finish", ("tree", "warp"), "how one block adds its threads' sums")
scratch = family.choice("scratch", ("shared", "global"), "the memory that it uses for that")

alone, by_grid = sync["none"], sync["grid"]
partials = family.term("partials", blocks * threads, "one from each thread of step 1")
shares_s = family.launch(
    steps.shares("", n, cooperative=by_grid, chain_grid_barriers=by_grid), times=1 - alone
)
finish_s = family.launch(
    steps.finish(
        where(alone > 0, n, partials),
        alone,
        finish["tree"],
        scratch["global"],
        launched=1 - by_grid,
    )
)
family.term("gb_per_s", n * steps.value_bytes / (shares_s + finish_s) / 10**9, "of the values read")
family.kernel(
    KERNELS / "reduce.cu",
    output=(steps.dtype, 1),
    inputs=[(steps.dtype, n), (steps.dtype, partials + threads)],
    arguments=[n, blocks, by_grid + 2 * alone, finish["tree"], scratch["global"]],
    defines=["dtype", "warps", "unroll"],
    tolerance=steps.tolerance(where(alone > 0, threads, partials), partials),
)
