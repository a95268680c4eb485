"""Choose a register tile for one GEMM shape, and see how sure that choice is."""

import perfmodel

shape = {"m": 5120, "k": 2064, "n": 4096}
tiles = {"wd": "1:16:x2", "ht": "1:16:x2", "warps": [4, 8, 16, 32]}
best = perfmodel.sweep(
    "gemm_tile", "h100-sxm", shape | tiles, where="wd*ht <= 64", top=5, show="registers"
)
perfmodel.write_table(best, "tiles.tex")

for rank, (wd, ht, warps) in enumerate(zip(best["wd"], best["ht"], best["warps"], strict=True)):
    close = rank > 0 and best["low_us"][rank] <= best["high_us"][0]
    print(
        f"{wd} x {ht}, {warps} warps: {best['time_us'][rank]:.0f} us,",
        f"limited by {best['limiter'][rank]}",
        "(close to the best: measure it)" if close else "",
    )
