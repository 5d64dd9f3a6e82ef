#!/usr/bin/env bash
# Finds random sizes on which the built-in logic trails cuBLAS, tunes them, and adds them to the run in OUT. Finding one
# costs less than tuning blindly until one comes up. Build with OUT's logic first, and again before another seed:
#   examples/sizes/tune-misses-sm_90.sh OUT SEED && cp OUT/3_LibraryLogic/*.yaml dist/logic/sm_90
set -euo pipefail
out=$1 seed=$2 tensile=${TENSILE:-tensile}
round=$out/misses-$seed

examples/sizes/draw.py --seed "$seed" f16:3190 f32:1015 f64:1015 tf32:580 f8:580 i8:290 c64:232 c32:116 >"$round-drawn.csv"
"$tensile" bench --suite "$round-drawn.csv" --rounds 1 --csv "$round-times.csv"
awk -F, '
    FNR == 1 { for (i = 1; i <= NF; i++) at[$i] = i }
    NR == FNR { if ($at["speedup"] + 0 > 0 && $at["speedup"] < 0.97) missed[$at["case"]]; next }
    { name = $at["m"] "x" $at["n"] "x" $at["k"] $at["trans_a"] $at["trans_b"] ($at["batch"] > 1 ? "*" $at["batch"] : "") }
    FNR == 1 || name in missed' "$round-times.csv" "$round-drawn.csv" >"$round.csv"
"$tensile" tune "$round.csv" "$round" --trials 48 --no-library

"$tensile" tune "$out"/*/1_BenchmarkProblems/journal.jsonl "$out" --prune 2% --no-library
