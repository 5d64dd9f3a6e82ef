#!/usr/bin/env bash
# Tunes the logic of dist/logic/sm_90 on an H100 or H200. From the repository's root:
#   examples/sizes/tune-sm_90.sh OUT && cp OUT/3_LibraryLogic/*.yaml dist/logic/sm_90
# Types that are not tuned here borrow from those that are.
set -euo pipefail
out=$1 suites=crates/tensile-bench/suites tensile=${TENSILE:-tensile}
mkdir -p "$out"

# Writes the rows of a suite that meet an awk condition on m, n, k and layout to a table with the third name.
rows() {
    awk -F, "/^#/ { next }
        !header++ { for (i = 1; i <= NF; i++) at[\$i] = i; print; next }
        { m = \$at[\"m\"]; n = \$at[\"n\"]; k = \$at[\"k\"]; layout = \$at[\"trans_a\"] \$at[\"trans_b\"] }
        $2" "$suites/$1.csv" >"$out/$3.csv"
}
rows llm 'm != n || n != k' llm
rows deepbench 'm * n * k < 2e10' light
rows squares 'm == 4096' 4096
rows squares 'm == 8192' 8192
rows squares 'layout == "TN"' tn
rows squares 'layout != "TN"' others

# Tunes a type with so many trials for each size, on so many random sizes and on those of further tables.
tune() {
    local dtype=$1 trials=$2 count=$3
    shift 3
    examples/sizes/draw.py --seed 1 "$dtype:$count" >"$out/$dtype.csv"
    "$tensile" tune "$out/$dtype.csv" "$@" "$out/$dtype" --dtype "$dtype" --trials "$trials" --no-library
}
tune f16 36 1701 $suites/deepbench.csv "$out/llm.csv" "$out/4096.csv"
tune f32 27 810 $suites/squares.csv "$out/light.csv"
tune f64 24 756 $suites/squares.csv
tune i8 20 594 "$out/others.csv"
tune f8 30 432
tune tf32 20 594 "$out/4096.csv"
tune c32 16 270
tune c64 16 270

# Large products reach the power limit, so they are timed for long enough to do so.
sustain() {
    "$tensile" tune "$2" "$out/$1-large" --dtype "$1" --trials 96 --no-library --global-parameters NumBenchmarks=10
}
sustain f16 "$out/8192.csv"
sustain f8 "$out/tn.csv"
sustain i8 "$out/tn.csv"

"$tensile" tune "$out"/*/1_BenchmarkProblems/journal.jsonl "$out" --prune 2% --no-library
