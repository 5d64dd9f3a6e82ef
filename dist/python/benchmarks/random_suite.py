"""Prints a suite of seeded random operations, unlike those that the planner's model was fitted on.

python3 random_suite.py --seed 7 --each 6 > random.csv
"""

import argparse
import csv
import math
import sys
from collections.abc import Callable
from random import Random
from string import ascii_lowercase

# An operation's name, its expression and its extents.
Row = tuple[str, str, dict[str, int]]
MOST_ELEMENTS = 1e8
MOST_TERMS = 1e11


def extent(chance: Random, least: float, most: float) -> int:
    """Any number half of the time, and otherwise a multiple of 8 if it is large enough."""
    number = round(math.exp(chance.uniform(math.log(least), math.log(most))))
    return number // 8 * 8 if number >= 16 and chance.random() < 0.5 else number


def shuffled(chance: Random, letters: str) -> str:
    return "".join(chance.sample(letters, len(letters)))


def product(chance: Random, m: int, n: int, k: int, batch: int = 1) -> Row:
    a, b, lead = shuffled(chance, "ik"), shuffled(chance, "kj"), "b" * (batch > 1)
    return "", f"{lead}{a},{lead}{b}->{lead}ij", {"i": m, "j": n, "k": k} | dict.fromkeys(lead, batch)


def matmul(chance: Random) -> Row:
    step = chance.choice([1, 8, 64])
    return product(chance, *(extent(chance, 256, 8192) // step * step for _ in range(3)))


def small(chance: Random) -> Row:
    return product(chance, *(extent(chance, 8, 512) for _ in range(3)))


def thin(chance: Random) -> Row:
    shapes = [[(1, 32), (512, 16384), (512, 16384)], [(1, 64), (2, 64), (1e4, 1e6)]]
    return product(chance, *(extent(chance, *bounds) for bounds in chance.sample(chance.choice(shapes), 3)))


def batched(chance: Random) -> Row:
    size = extent(chance, 4, 512)
    sides = [extent(chance, size / 2, size * 2) for _ in range(3)]
    return product(chance, sides[0], sides[1], sides[2], batch=extent(chance, 2e6 / size**2, 3e7 / size**2))


def contraction(chance: Random, least: int = 8) -> Row:
    letters, extents, parts = iter(ascii_lowercase), {}, []
    for count, most in [(chance.randint(1, 3), most) for most in (1e5, 1e4, 1e4)] + [(chance.choice([0, 0, 1]), 64)]:
        side = extent(chance, min(least, most / 8), most) ** (1 / max(count, 1))
        parts.append("".join(next(letters) for _ in range(count)))
        extents |= {letter: extent(chance, max(side / 2, 2), side * 2) for letter in parts[-1]}
    m, n, k, batch = parts
    a, b, d = (shuffled(chance, own + batch) for own in (m + k, n + k, m + n))
    return "", f"{a},{b}->{d}", extents


def large(chance: Random) -> Row:
    return contraction(chance, 200)


def triple(chance: Random) -> Row:
    text = chance.choice(["ij,jk,kl->il", "bij,jk,bkl->bil", "ijk,ia,jc->ack", "ia,ajk,kc->ijc", "bi,kij,bj->bk"])
    most = 3000 if text.startswith("ij,") else 400
    return "", text, {letter: extent(chance, 16, most) for letter in sorted(filter(str.isalpha, set(text)))}


def stream(chance: Random) -> Row:
    letters = ascii_lowercase[: chance.randint(2, 5)]
    side = extent(chance, 1e6, 6e7) ** (1 / len(letters))
    extents = {letter: extent(chance, side / 4, side * 4) for letter in letters}
    some = "".join(chance.sample(letters, chance.randint(1, len(letters) - 1)))
    forms = [
        ("reduce add", f"{letters}->{some}"),
        ("reduce max", f"{letters}->{''.join(sorted(some))}"),
        ("map add", f"{letters}->{letters[-1]}{shuffled(chance, letters[:-1])}"),
        ("map mul", f"{letters},{some}->{letters}"),
        ("map add", f"{letters},{shuffled(chance, letters)}->{letters}"),
    ]
    return *chance.choice(forms), extents


def fitting(chance: Random, draw: Callable[[Random], Row]) -> Row:
    while True:
        row = _, text, extents = draw(chance)
        volumes = [math.prod(extents[letter] for letter in term) for term in text.replace("->", ",").split(",")]
        if max(volumes) <= MOST_ELEMENTS and (len(volumes) > 3 or math.prod(extents.values()) <= MOST_TERMS):
            return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--each", type=int, default=8, help="cases of each kind")
    args = parser.parse_args()
    chance, writer = Random(args.seed), csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["id", "operation", "expression", "extents"])
    for draw in matmul, small, thin, batched, contraction, large, triple, stream:
        for number in range(1, args.each + 1):
            operation, text, extents = fitting(chance, draw)
            listed = " ".join(f"{letter}:{size}" for letter, size in extents.items())
            writer.writerow([f"{draw.__name__}{number}", operation, text, listed])


if __name__ == "__main__":
    main()
