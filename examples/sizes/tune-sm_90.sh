#!/usr/bin/env bash
# Tunes the logic of dist/logic/sm_90 on an H100 or H200, in a few minutes. Run it from the repository's root:
#   examples/sizes/tune-sm_90.sh OUT && cp OUT/*/3_LibraryLogic/*.yaml dist/logic/sm_90
# Types that are not tuned here borrow from those that are.
set -euo pipefail
out=$1 suites=crates/tensile-bench/suites
mkdir -p "$out"

# Tunes a type with so many trials for each size, on so many random sizes and on those of further tables.
tune() {
    local dtype=$1 trials=$2 count=$3
    shift 3
    examples/sizes/draw.py --seed 1 "$dtype:$count" >"$out/$dtype.csv"
    "${TENSILE:-tensile}" tune "$out/$dtype.csv" "$@" "$out/$dtype" --dtype "$dtype" --trials "$trials" --prune 2% --no-library
}

# Writes the rows of a suite that meet an awk condition on m, n, k and layout to a table with the third name.
rows() {
    awk -F, "/^#/ { next }
        !header++ { for (i = 1; i <= NF; i++) at[\$i] = i; print; next }
        { m = \$at[\"m\"]; n = \$at[\"n\"]; k = \$at[\"k\"]; layout = \$at[\"trans_a\"] \$at[\"trans_b\"] }
        $2" "$suites/$1.csv" >"$out/$3.csv"
}
rows deepbench 'm * n * k < 2e10' light
rows squares 'm == 4096' squares
rows squares 'layout == "TN"' tn

tune f16 36 810 $suites/{squares,deepbench,llm}.csv
tune f32 27 594 $suites/squares.csv "$out/light.csv"
tune f64 24 486 $suites/squares.csv
tune i8 20 378 $suites/squares.csv
tune f8 30 162 "$out/tn.csv"
tune tf32 20 324 "$out/squares.csv"
tune c32 16 270
tune c64 16 270
