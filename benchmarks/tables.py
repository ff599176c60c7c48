"""Each part of the report: what is run, and its figures beside the targets. The first row is the header."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks import dump
from benchmarks.growth_plot import plot
from benchmarks.hard import HardLoad
from benchmarks.hard_objects import HARD
from benchmarks.large_objects import LargeObjects
from benchmarks.live import Run
from benchmarks.objects import KUBERNETES_LIMIT, STANDARD, Scale
from benchmarks.planning import in_a_process
from benchmarks.report import HEADER, Options, Row, on_a_control_plane, ratio
from benchmarks.throttled import Throttled
from capacitybuffer.model.wire import Json


def standard(options: Options) -> Iterator[Row]:
    def run(scale: Scale, samples: int = 0, start_ups: int = 1, baseline: Path | None = None) -> Json:
        return on_a_control_plane(
            scale,
            lambda plane, client: Run(plane, client, scale, baseline).measure(
                samples, options.churn_seconds, start_ups
            ),
        )

    scale = STANDARD.times(options.scale)
    smaller = [run(scale.times(factor)) for factor in ((0.1, 0.4) if options.plot else (0.1,))]
    full = run(scale, options.samples, options.start_ups, options.baseline)
    if options.plot:
        plot([*smaller, full], options.plot)
    trip, quiet, busy, ratios = (full[name] for name in ("round_trip_ms", "quiet_ms", "churn_ms", "start_up_ratios"))

    yield HEADER
    yield (
        f"Process start to every status right, median of {len(ratios)}",
        "1.25 times the bare client",
        f"{statistics.median(ratios):.2f} times, from {ratios[0]:.2f} to {ratios[-1]:.2f} "
        f"({full['operator_seconds']:.1f} s against {full['bare_seconds']:.1f} s)",
    )
    if options.baseline:
        yield "The same, against the baseline", "", ratio(full["operator_seconds"], full["baseline_seconds"], "s")
        yield (
            "Peak memory until then, against the baseline",
            "",
            ratio(full["start_up_mib"], full["baseline_mib"], "MiB"),
        )
    yield (
        "Status writes: start; restart; Pod churn",
        "one for each buffer; 0; 0",
        f"{full['start_up_writes']} for {full['buffers']} buffers; {full['restart_writes']}; {full['churn_writes']}",
    )
    yield (
        "Scale change to new status, median",
        "15 round trips",
        f"{ratio(quiet['median'], trip['median'], 'ms')}; p99 {quiet['p99']:.0f} ms",
    )
    yield (
        f"The same in {full['churn_per_second']:.0f} Pod changes a second",
        "2 times the quiet figure",
        f"{ratio(busy['median'], quiet['median'], 'ms')}; p99 {busy['p99']:.0f} ms",
    )
    yield "CPU in that churn", "0.5 cores", f"{full['churn_cores']:.2f} cores"
    yield "Peak memory", "250 MiB", f"{full['peak_mib']:.0f} MiB"
    early, late = full["churn_mib"][1], full["churn_mib"][-1]
    yield "Memory early and late in the churn", "flat", f"{early:.0f} MiB and {late:.0f} MiB"
    yield "CPU for ten times the cluster", "12 times", ratio(full["cpu_seconds"], smaller[0]["cpu_seconds"], "s")
    beside = f"median {full['beside_huge_ms']['median']:.1f} ms; slowest probe {full['slowest_probe_ms']:.0f} ms"
    yield "Scale change beside a buffer of 100,000 units", "no stall", beside


def hard(options: Options) -> Iterator[Row]:
    def run(scale: Scale) -> dict[str, Json]:
        samples = max(2, options.samples // 10)
        cases = on_a_control_plane(
            f"the hard load on {scale}",
            lambda plane, client: HardLoad(plane, client, scale, options.churn_seconds, samples).measure(
                baseline=options.baseline
            ),
        )
        return {f"{scale.buffers:,} buffers, {name}": figures for name, figures in cases.items()}

    def round_trips(case: Json, name: str) -> str:
        if name not in case:
            return ""
        return f"{case[name]['median'] / case['round_trip_ms']['median']:.0f} ({case[name]['median']:.0f} ms)"

    columns = run(HARD.times(options.scale)) | run(HARD.times(options.scale * 10))
    cases = columns.values()
    yield "Measure", "Target at 400, at most", *columns
    for title, name in (
        ("Room lost to a Pod, median", "pod_ms"),
        ("Room lost to a cordon", "cordon_ms"),
        ("Room lost behind ten buffers", "behind_ms"),
        ("The same, with volumes", "volumes_ms"),
        ("The same, with devices", "devices_ms"),
        ("The same, with a ResourcePolicy", "policy_ms"),
    ):
        yield title, "100 round trips", *(round_trips(case, name) for case in cases)
    for title, target, name, form in (
        ("Status writes on a restart", "0", "restart_writes", "d"),
        ("Status writes a minute", "100", "writes_per_minute", ".0f"),
        ("Events a minute", "20", "events_per_minute", ".0f"),
        ("CPU, in cores", "", "cores", ".2f"),
        ("Peak memory, in MiB", "", "peak_mib", ".0f"),
        ("Buffers that are short", "10", "short", "d"),
        ("Pods replaced a second", "", "replaced_per_second", ".1f"),
    ):
        yield title, target, *(format(case[name], form) for case in cases)


def overload(options: Options) -> Iterator[Row]:
    count = max(1, round(300 * options.scale))
    seats = on_a_control_plane("three seats", lambda plane, client: Throttled(plane, client).measure(count + 1))
    large = on_a_control_plane("large objects", lambda plane, client: LargeObjects(plane, client).measure(count))
    yield HEADER
    yield (
        f"{seats['buffers']} statuses from a server that grants three seats",
        "2 times a serial client",
        f"{ratio(seats['operator_seconds'], seats['serial_seconds'], 's')}; {seats['refusals']} refusals",
    )
    yield (
        f"Peak memory beside {count} unused Deployments of 800 KB",
        "512 MiB, half of the shipped limit",
        f"{large['peak_mib']:.0f} MiB, against {large['without_mib']:.0f} MiB without them",
    )


def planning(options: Options) -> Iterator[Row]:
    def median_of_three(cluster: str, scale: Scale) -> dict[str, float]:
        runs = [in_a_process(cluster, scale) for _ in range(min(3, options.start_ups))]
        return {name: statistics.median(run[name] for run in runs) for name in runs[0]}

    limit, hard = KUBERNETES_LIMIT.times(options.scale), HARD.times(options.scale)
    usual, largest = in_a_process("roomy", STANDARD.times(options.scale)), in_a_process("roomy", limit)
    yield HEADER
    cpu = ratio(largest["cpu_seconds"], usual["cpu_seconds"], "s")
    yield "Planning at Kubernetes' limit: CPU", "12 times the standard cluster", cpu
    yield "Planning at Kubernetes' limit: memory", "512 MiB", f"{largest['peak_mib']:.0f} MiB"
    for form in ("json", "yaml"):
        run = dump.measure(limit, form)
        figures = f"{run['peak_mib']} MiB and {run['cpu_seconds']} s, for {run['file_mib']} MiB"
        yield f"`plan` of that cluster as {form.upper()}", "1 GiB", figures
    quarter, whole = (median_of_three("tenants apart", scale) for scale in (hard.times(0.25), hard))
    cpu = ratio(whole["cpu_seconds"], quarter["cpu_seconds"], "s")
    yield "Tenants that avoid each other: CPU for four times the cluster", "5 times", cpu
    for scale in (hard, hard.times(10)):
        run = median_of_three("full", scale)
        share = ratio(run["repair_ms"], run["full_pass_ms"], "ms")
        yield f"Repair after a new Pod against a full pass, {scale.buffers:,} buffers", "what it touches", share
