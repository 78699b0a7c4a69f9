"""Draws seeded ONNX graphs, and compares their fused results on the GPU with those of the reference back end.

A graph that fails is shrunk, and written as a case folder for `kiln test`.
"""

import argparse
import contextlib
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import movement_rules
import onnx
import pattern_rules
import pointwise_rules
import summing_rules
from drawn_graph import DrawnGraph
from graph_builder import Builder, UnfitError
from graph_check import Case, Kiln, ReferenceFailedError

ROOT = Path(__file__).parents[2]
RULES = pointwise_rules.WEIGHTS | movement_rules.WEIGHTS | summing_rules.WEIGHTS | pattern_rules.WEIGHTS
BATCH = 25
MAX_REDRAWS = 100


def draw(seed: int, expects_winograd: bool = False) -> DrawnGraph:
    g = Builder(seed, expects_winograd)
    wanted = g.randint(2, 12)
    while len(g.graph.steps) < wanted:
        steps, pool = len(g.graph.steps), list(g.pool)
        try:
            g.choices(list(RULES), list(RULES.values()))[0](g)
        except UnfitError:
            del g.graph.steps[steps:]
            g.pool = pool
    read = {value for step in g.graph.steps for value in step.inputs}
    return g.graph.computing([value for value in g.pool if value not in read or g.chance(0.08)])


@dataclass(frozen=True)
class Failure:
    seed: int
    cause: str
    folder: Path

    def __str__(self) -> str:
        return f"seed {self.seed}: {self.cause}\n  {self.folder}"


def check(kiln: Kiln, out: Path, seeds: range, shrinks: bool = True, saves: bool = False) -> list[Failure]:
    failures = []
    cases: dict[int, Case] = {}
    for seed in seeds:
        for redraw in range(MAX_REDRAWS):
            graph = draw(seed * MAX_REDRAWS + redraw, "--low-thresholds" in kiln.test_flags)
            try:
                case = kiln.case_of(graph)
            except ReferenceFailedError as error:
                (folder := out / f"seed-{seed}").mkdir(parents=True, exist_ok=True)
                onnx.save(graph.to_onnx(), folder / "model.onnx")
                failures.append(Failure(seed, f"on the reference back end: {error}", folder))
                break
            if case:
                cases[seed] = case
                break
        else:
            failures.append(Failure(seed, "the reference back end gave no results that can be compared", out))
    if saves:
        for seed, case in cases.items():
            case.save(out / f"seed-{seed}")
    for position, cause in kiln.failures(list(cases.values())).items():
        seed, case = list(cases.items())[position]
        if shrinks:
            with contextlib.suppress(ReferenceFailedError):
                case, cause = kiln.shrink(case, cause)
        case.save(folder := out / f"seed-{seed}")
        (folder / "model.txt").write_text(onnx.printer.to_text(case.graph.to_onnx()))
        failures.append(Failure(seed, f"{' '.join(step.op_type for step in case.graph.steps)}: {cause}", folder))
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000, help="how many graphs")
    parser.add_argument("--first", type=int, default=0, help="the first graph's seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes")
    parser.add_argument("--kiln", default=str(ROOT / "build/native/kiln"), help="the kiln command")
    parser.add_argument("--out", type=Path, default=ROOT / "build/random-graphs", help="where failures are written")
    parser.add_argument("--no-shrink", action="store_true", help="write failures as they were drawn")
    parser.add_argument("--save", action="store_true", help="also write the graphs that pass, for bench/run_cases.py")
    options, test_flags = parser.parse_known_args()

    seeds = range(options.first, options.first + options.count)
    batches = [seeds[start : start + BATCH] for start in range(0, len(seeds), BATCH)]
    check_batch = partial(
        check, Kiln((options.kiln,), tuple(test_flags)), options.out, shrinks=not options.no_shrink, saves=options.save
    )
    failed = 0
    with ProcessPoolExecutor(options.jobs) as processes:
        for number, failures in enumerate(processes.map(check_batch, batches), 1):
            failed += len(failures)
            for failure in failures:
                print(failure, flush=True)
            if number % 10 == 0:
                print(f"{min(number * BATCH, len(seeds))} of {len(seeds)} checked", file=sys.stderr)
    print(f"{len(seeds) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
