"""Times the suites through the package and through PyTorch, in one process, and compares the results.

    python3 against_torch.py --suite tccg:float16,float32,float64 transpose streams --csv times.csv

Each time is the median of single calls between two events. Before each call a read of four times the L2's size empties
the cache. The GPU waits while Python queues the calls, so the host's time is left out on both sides. Plans are made
first, by processes that make one at a time.
"""

import argparse
import csv
import functools
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import tensile_rs
import torch

Work = Callable[[], Any]
JOINS = {"add": torch.add, "mul": torch.mul, "max": torch.maximum}
REDUCTIONS = {"add": torch.sum, "max": torch.amax, "min": torch.amin}


class Case(NamedTuple):
    name: str
    shapes: list[list[int]]
    ours: Callable[..., Any]
    theirs: Callable[..., Any]


def arranged(tensor: Any, own: str, wanted: str) -> Any:
    """A view with the indices `wanted`, of length 1 where the tensor lacks them."""
    view = tensor.permute([own.index(index) for index in wanted if index in own])
    return view[tuple(slice(None) if index in own else None for index in wanted)]


def read_case(row: dict[str, str]) -> Case:
    if "permutation" in row:
        order, shape = (list(map(int, row[column].split()))[::-1] for column in ("permutation", "extents"))
        dims = [len(order) - 1 - dim for dim in order]
        return Case(row["id"], [shape], lambda a: tensile_rs.permute(a, dims), lambda a: a.permute(dims).contiguous())
    text = row["expression"]
    if "->" not in text:
        c, a, b = (term[::-1] for term in text.split("-"))
        text = f"{a},{b}->{c}"
    extents = {pair[0]: int(pair[2:]) for pair in row["extents"].split()}
    terms, output = text.split("->")[0].split(","), text.split("->")[1]
    shapes, name = [[extents[index] for index in term] for term in terms], f"{row['id']} {row['expression']}"
    op: Any
    kind, _, op = row.get("operation", "").partition(" ")

    def joined(*operands: Any) -> Any:
        views = [arranged(operand, term, output) for operand, term in zip(operands, terms, strict=True)]
        return functools.reduce(JOINS[op], views).contiguous()

    def reduced(a: Any) -> Any:
        result = REDUCTIONS[op](a, [dim for dim, index in enumerate(terms[0]) if index not in output])
        return arranged(result, "".join(index for index in terms[0] if index in output), output).contiguous()

    if kind == "map":
        return Case(name, shapes, functools.partial(tensile_rs.elementwise, text, op=op), joined)
    if kind == "reduce":
        return Case(name, shapes, lambda a: tensile_rs.reduce(text, a, op), reduced)
    return Case(
        name, shapes, functools.partial(tensile_rs.einsum, text), lambda *it: torch.einsum(text, *it).contiguous()
    )


def microseconds(work: Work, scratch: Any, samples: int = 5) -> float:
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(samples)]
    torch.cuda._sleep(4_000_000)
    for start, stop in events:
        scratch.sum()
        start.record()
        work()
        stop.record()
    torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(stop) for start, stop in events)) * 1e3


def plan(row: dict[str, str], dtype: str) -> float:
    """The seconds of a first call."""
    case = read_case(row)
    operands = [torch.empty(shape, dtype=getattr(torch, dtype), device="cuda") for shape in case.shapes]
    start = time.perf_counter()
    case.ours(*operands)
    return time.perf_counter() - start


def run_suite(cases: list[Case], planning: list[float], dtype: Any, scratch: Any) -> Iterator[dict[str, Any]]:
    for case, seconds in zip(cases, planning, strict=True):
        operands = [torch.empty(shape, dtype=dtype, device="cuda").uniform_(-0.5, 0.5) for shape in case.shapes]
        ours, theirs = functools.partial(case.ours, *operands), functools.partial(case.theirs, *operands)
        found, expected = (work().to(torch.promote_types(dtype, torch.float64)) for work in (ours, theirs))
        tensile_rs.clear_plans()
        start = time.perf_counter()
        size = ours().nbytes + sum(operand.nbytes for operand in operands)
        yield {
            "case": case.name,
            "cached_plan_ms": (time.perf_counter() - start) * 1e3,
            "new_plan_s": seconds,
            "difference": float((found - expected).norm() / expected.norm()),
            "bytes": size,
            "tensile_us": microseconds(ours, scratch),
            "torch_us": microseconds(theirs, scratch),
        }


def call_overhead(work: Work, calls: int = 2000) -> float:
    """Microseconds of the host's time for each call, the launch included."""
    work()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--suite", nargs="+", required=True, metavar="NAME_OR_CSV[:TYPE,...]")
    parser.add_argument(
        "--folder", type=Path, default=Path(__file__).parent / "../../../crates/tensile-tensor-bench/suites"
    )
    parser.add_argument("--csv", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=8, help="processes that make plans")
    args = parser.parse_args()

    runs = []
    for selection in args.suite:
        suite, _, types = selection.partition(":")
        path = Path(suite) if suite.endswith(".csv") else args.folder / f"{suite}.csv"
        table = list(csv.DictReader(line for line in path.read_text("utf-8-sig").splitlines() if line[:1] != "#"))
        for dtype in (types or "float32").split(","):
            lacking = ("max", "min") if "complex" in dtype else ()
            runs.append((path.stem, dtype, [row for row in table if not row.get("operation", "").endswith(lacking)]))
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        planning = [[pool.submit(plan, row, dtype) for row in table] for _, dtype, table in runs]

    scratch = torch.ones(torch.cuda.get_device_properties(0).L2_cache_size, device="cuda")
    source = torch.rand(50_000_000, device="cuda")
    copy_rate = 2 * source.nbytes / microseconds(source.clone, scratch, 15)
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; a 200 MB copy moves {copy_rate / 1e6:.2f} TB/s"
    )
    small = torch.rand(32, 32, device="cuda")
    ours, theirs = (
        call_overhead(functools.partial(it.einsum, "ij,jk->ki", small, small)) for it in (tensile_rs, torch)
    )
    print(f"a call takes the host {ours:.1f} us; torch.einsum takes {theirs:.1f}")

    rows = []
    for (suite, dtype, table), plans in zip(runs, planning, strict=True):
        timed = run_suite(list(map(read_case, table)), [it.result() for it in plans], getattr(torch, dtype), scratch)
        new = [{"suite": suite, "dtype": dtype, **row} for row in timed]
        speedups = [row["torch_us"] / row["tensile_us"] for row in new]
        shares = [row["bytes"] / row["tensile_us"] / copy_rate for row in new]
        worst = {column: max(row[column] for row in new) for column in ("difference", "new_plan_s", "cached_plan_ms")}
        print(
            f"{suite} {dtype}: {statistics.geometric_mean(speedups):.2f}x PyTorch (least {min(speedups):.2f}x),",
            f"{statistics.geometric_mean(shares):.0%} of copy bandwidth (least {min(shares):.0%}); greatest",
            ", ".join(f"{column} {value:.2g}" for column, value in worst.items()),
            flush=True,
        )
        rows += new
        with args.csv.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    main()
