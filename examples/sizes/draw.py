#!/usr/bin/env python3
"""Prints a seeded table of GEMM sizes of every kind, for `tensile tune` and `tensile bench`.

Each size is drawn evenly on a log scale, from the ranges of its kind.
"""

import argparse
import math
import random
from dataclasses import dataclass

Range = tuple[int, int]


@dataclass(frozen=True)
class Kind:
    """Ranges of sizes. The two sides are m and n, in either order."""

    weight: int
    sides: tuple[Range, Range]
    k: Range
    batch: Range = (1, 1)
    aligned: float = 0.65
    microseconds: int = 400


KINDS = {
    "mid": Kind(6, ((128, 8192), (128, 8192)), (128, 8192), aligned=0.5, microseconds=800),
    "big": Kind(1, ((1500, 12000), (1500, 12000)), (1500, 12000), aligned=0.9, microseconds=1500),
    "any": Kind(5, ((1, 16384), (1, 16384)), (1, 16384)),
    "thin": Kind(4, ((1, 96), (1000, 60000)), (128, 16384)),
    "long": Kind(2, ((1, 500), (1, 500)), (10000, 2000000)),
    "vector": Kind(2, ((1, 3), (1, 60000)), (16, 2000000)),
    "tall": Kind(3, ((2, 128), (30000, 5000000)), (3, 256)),
    "shallow": Kind(2, ((500, 16384), (500, 16384)), (1, 128)),
    "batch": Kind(2, ((16, 1024), (16, 1024)), (16, 1024), batch=(2, 1000)),
    "tiny": Kind(2, ((2, 80), (2, 80)), (2, 80), batch=(200, 70000)),
}

# Bytes of an input and of a result, and multiply-adds in a microsecond on an H100.
TYPES = {
    "f16": (2, 2, 35e7),
    "bf16": (2, 2, 35e7),
    "f32": (4, 4, 3e7),
    "tf32": (4, 4, 18e7),
    "f64": (8, 8, 3e7),
    "c32": (8, 8, 7e6),
    "c64": (16, 16, 7e6),
    "i8": (1, 4, 70e7),
    "f8": (1, 2, 70e7),
}
MOST_BYTES = 400_000_000


def log_uniform(generator: random.Random, bounds: Range) -> int:
    """Draws a size."""
    return round(math.exp(generator.uniform(*map(math.log, bounds))))


def multiple(size: int, unit: int) -> int:
    """Rounds a size up."""
    return -(-size // unit) * unit


def draw(generator: random.Random, kind: Kind, dtype: str) -> list[int | str]:
    """Draws a problem that is small enough to be timed often, and that cuBLAS takes."""
    element, result, rate = TYPES[dtype]
    while True:
        sides = generator.sample(kind.sides, 2)
        m, n, k, batch = (log_uniform(generator, bounds) for bounds in (*sides, kind.k, kind.batch))
        layout = "TN" if dtype == "f8" or (dtype == "i8" and generator.random() < 0.4) else generator.choices("NT", k=2)
        is_aligned = dtype == "f8" or generator.random() < kind.aligned
        unit = (16 if element == 1 else 8) if is_aligned else 4 if element == 1 else 1
        is_round = is_aligned and generator.random() < 0.3
        # A thin side that is no leading dimension need not be a multiple of anything.
        is_free = (element > 1 and layout[0] == "T" and m < 8, layout[1] == "N" and n < 40, False)
        m, n, k = (
            size if free else multiple(size, 64 if is_round and size > 40 else unit)
            for size, free in zip((m, n, k), is_free, strict=True)
        )
        is_light = batch * ((m + n) * k * element + m * n * result) < MOST_BYTES
        if is_light and m * n * k * batch / rate < kind.microseconds:
            return [m, n, k, *layout, batch, int(generator.random() < 0.2)]


def main() -> None:
    """Reads the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="+", metavar="TYPE:COUNT", help="such as f16:100")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--kind", choices=KINDS, help="only sizes of this kind")
    args = parser.parse_args()
    names = [args.kind] if args.kind else [name for name, kind in KINDS.items() for _ in range(kind.weight)]
    print("suite,dtype,m,n,k,trans_a,trans_b,batch,beta")
    for request in args.counts:
        dtype, _, count = request.partition(":")
        if dtype not in TYPES or not count.isdigit():
            parser.error(f"{request} is not a count of one of {', '.join(TYPES)}")
        generator = random.Random(f"{args.seed} {dtype}")
        for index in range(int(count)):
            name = names[index % len(names)]
            print(name, dtype, *draw(generator, KINDS[name], dtype), sep=",")


if __name__ == "__main__":
    main()
