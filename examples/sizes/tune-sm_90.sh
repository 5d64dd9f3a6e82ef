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
rows squares 'layout == "TN"' tn
rows squares 'layout != "TN"' others

# Tunes a type with so many trials for each size, on so many random sizes and on those of further tables.
tune() {
    local dtype=$1 trials=$2 count=$3
    shift 3
    examples/sizes/draw.py --seed 1 "$dtype:$count" >"$out/$dtype.csv"
    "$tensile" tune "$out/$dtype.csv" "$@" "$out/$dtype" --dtype "$dtype" --trials "$trials" --no-library
}
tune f64 28 928 $suites/squares.csv
tune f32 28 986 $suites/squares.csv "$out/light.csv"
tune f16 36 2088 $suites/deepbench.csv "$out/llm.csv"
tune f8 28 435
tune i8 22 522 "$out/others.csv"
tune tf32 22 522 "$out/4096.csv"
tune c64 18 290
tune c32 18 232

# Large products reach the power limit, so they are timed for long enough to do so.
sustain() {
    "$tensile" tune "$2" "$out/$1-large" --dtype "$1" --trials 64 --no-library --global-parameters NumBenchmarks=10
}
sustain f16 $suites/squares.csv
sustain f8 "$out/tn.csv"
sustain i8 "$out/tn.csv"

"$tensile" tune "$out"/*/1_BenchmarkProblems/journal.jsonl "$out" --prune 2% --no-library
