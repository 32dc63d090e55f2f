"""A benchmark's rows as tables, and the ratios between them."""

from collections.abc import Sequence

from foveanet_ros.benchmark.order import Case, Row
from foveanet_ros.evaluation.tables import Table

_REFINER_STAGES = ("detector", "boxes", "perspective_crf", "hierarchy", "crf")
_FIGURES = {
    "p50_ms": "p50 ms",
    "p99_ms": "p99 ms",
    "frames": "Frames",
    "frames_per_second": "Frames/s",
    "dropped_percent": "Dropped %",
    "cpu_percent": "CPU %",
    "peak_memory_mb": "Peak MB",
    "gpu_memory_mb": "GPU MB",
    "first_mask_seconds": "First mask s",
    "agreement_percent": "Agrees %",
}
_RATIOS = {
    "p99_over_p50": "p99 / p50",
    "api_over_engines": "API / engines",
    "pytorch_over_api": "PyTorch / API",
    "api_rate_over_pytorch": "API's rate / PyTorch's",
    "numpy_over_api": "NumPy / API",
    "pytorch_and_pydensecrf_over_api": "(PyTorch + pydensecrf) / API",
    "pydensecrf_over_refiner": "pydensecrf / refiner",
    "node_overhead_over_relay": "(node - API) / relay",
    "bag_rate_over_api": "Bag's rate / API's",
}


def ratios(rows: Sequence[Row]) -> list[Row]:
    """For each case that the API ran. A ratio is there only if both its sides were measured."""
    measured = {(row["subject"], _case(row)): row for row in rows if row["status"] == "measured"}
    p50 = {key: row["p50_ms"] for key, row in measured.items()}
    compared = []
    for case, api in ((case, row) for (subject, case), row in measured.items() if subject == "api"):
        ours, size = api["p50_ms"], Case(case.width, case.height)
        row = {"p99_over_p50": api["p99_ms"] / ours, "api_over_engines": ours / api["engines"]["p50_ms"]}
        row |= {f"{peer}_over_api": p50[peer, case] / ours for peer in ("pytorch", "numpy") if (peer, case) in p50}
        if peer := measured.get(("pytorch", case)):  # A median leaves out the frames on which PEN runs.
            row["api_rate_over_pytorch"] = api["frames_per_second"] / peer["frames_per_second"]
        if case.refine and (crf := p50.get(("pydensecrf", size))):
            refiner = sum(stage["p50_ms"] for name, stage in api["stages"].items() if name in _REFINER_STAGES)
            row["pydensecrf_over_refiner"] = crf / refiner
            if unrefined := p50.get(("pytorch", case._replace(refine=False))):
                row["pytorch_and_pydensecrf_over_api"] = (unrefined + crf) / ours
        if ("node", case) in p50 and ("relay", size) in p50:
            row["node_overhead_over_relay"] = (p50["node", case] - ours) / p50["relay", size]
        if bag := measured.get(("bag", case)):
            row["bag_rate_over_api"] = bag["frames_per_second"] / bag["api_frames_per_second"]
        compared.append(case._asdict() | row)
    return compared


def text(report: Row) -> str:
    computer, rows = report["computer"], report["rows"]
    measured = [row for row in rows if row["status"] == "measured"]
    profiled = [row for row in measured if "stages" in row]
    sizes = dict.fromkeys(_case(row).size for row in profiled)
    tables = [
        Table(
            "Latency, from a host frame to a host mask",
            ["Subject", "Size", "Pipeline", *_FIGURES.values()],
            [[row["subject"], *_names(row), *map(row.get, _FIGURES)] for row in measured],
            decimals=2,
        ),
        *(_stages(size, [row for row in profiled if _case(row).size == size]) for size in sizes),
        Table(
            "Ratios of p50",
            ["Size", "Pipeline", *_RATIOS.values()],
            [[*_names(row), *map(row.get, _RATIOS)] for row in report["ratios"]],
            decimals=2,
        ),
    ]
    notes = dict.fromkeys(f"- {row['subject']}, {row['status']}: {row['note']}" for row in rows if "note" in row)
    heading = f"{computer['processor']}, {computer['cores']} cores; {computer.get('runtime', computer['backend'])}"
    heading += f"; {report['precision']}; {report['encoding']} frames"
    if report["cameras"]:
        heading += f"; {report['cameras']} cameras at 30 Hz"
    return "\n\n".join([heading, *(table.markdown() for table in tables if table.rows), "\n".join(notes)]).rstrip()


def _stages(size: str, rows: Sequence[Row]) -> Table:
    columns = [row["stages"] for row in rows]
    lines = {name: [column.get(name) for column in columns] for stages in columns for name in stages}
    lines["bare engines"] = [row["engines"] for row in rows]
    return Table(
        f"Stages at {size}, one after another: p50 / p99 ms",
        ["Stage", *(_case(row).pipeline for row in rows)],
        [
            [name, *(cell and "{p50_ms:.3f} / {p99_ms:.3f}".format(**cell) for cell in line)]
            for name, line in lines.items()
        ],
    )


def _case(row: Row) -> Case:
    return Case(*(row[field] for field in Case._fields))


def _names(row: Row) -> tuple[str, str]:
    return _case(row).size, _case(row).pipeline
