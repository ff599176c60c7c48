"""Runs the benchmarks and prints their figures beside the targets."""

import argparse
import compileall
from collections.abc import Callable, Iterable
from pathlib import Path

import capacitybuffer
from benchmarks import api_load, peers, tables, time_to_start
from benchmarks.report import Options, Row

PARTS: dict[str, Callable[[Options], Iterable[Row]]] = {
    "standard": tables.standard,
    "hard": tables.hard,
    "overload": tables.overload,
    "planning": tables.planning,
    "api": api_load.rows,
    "peers": lambda options: peers.rows(options.scale, options.settled_seconds),
    "start": time_to_start.rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part alone; may be repeated")
    parser.add_argument("--scale", type=float, default=1.0, help="times each part's cluster")
    parser.add_argument("--churn-seconds", type=float, default=120, help="how long a load is measured")
    parser.add_argument("--settled-seconds", type=float, default=600, help="how long requests are counted")
    parser.add_argument("--samples", type=int, default=300, help="for each latency; a tenth under the hard load")
    parser.add_argument("--start-ups", type=int, default=5, help="of the operator, and of Pods in each kind of room")
    parser.add_argument("--plot", type=Path, help="write the growth plot here")
    parser.add_argument("--baseline", type=Path, help="another checkout, to compare in standard, hard and api")
    arguments = vars(parser.parse_args())
    chosen = arguments.pop("only") or PARTS
    # As pip does for an install. Under PYTHONDONTWRITEBYTECODE a checkout would be compiled at each start.
    compileall.compile_dir(Path(capacitybuffer.__file__).parent, quiet=1)
    if arguments["baseline"]:
        compileall.compile_dir(arguments["baseline"] / "operator", quiet=1)
    for name in chosen:
        header, *body = PARTS[name](Options(**arguments))
        print(f"\n### {name.capitalize()}\n")
        for row in (header, ["---"] * len(header), *body):
            print(f"| {' | '.join(row)} |", flush=True)


main()
