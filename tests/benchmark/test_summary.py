from foveanet_ros.benchmark.order import Case
from foveanet_ros.benchmark.summary import ratios

REFINED, SIZE = Case(960, 720, "accurate", True), Case(960, 720)


def row(subject, case, p50, **more):
    return {"subject": subject, **case._asdict(), "status": "measured", "p50_ms": p50, **more}


def test_ratios_compare_like_with_like():
    stages = {name: {"p50_ms": ms} for name, ms in {"coarse": 1, "detector": 0.25, "perspective_crf": 0.75}.items()}
    rows = [
        row("api", REFINED, 4, p99_ms=5, frames_per_second=250, stages=stages, engines={"p50_ms": 2}),
        row("pytorch", REFINED, 12, frames_per_second=100),
        row("pytorch", REFINED._replace(refine=False), 8),
        row("pytorch", REFINED._replace(mode="fast"), 999),
        row("pydensecrf", SIZE, 1000),
        row("node", REFINED, 7),
        row("relay", SIZE, 2),
        row("relay", Case(640, 480), 999),
        row("bag", REFINED, 999, frames_per_second=160, api_frames_per_second=200),
        {"subject": "numpy", **REFINED._asdict(), "status": "failed", "note": "no memory"},
    ]
    assert ratios(rows) == [
        {
            **REFINED._asdict(),
            "p99_over_p50": 1.25,
            "api_over_engines": 2,
            "pytorch_over_api": 3,
            "api_rate_over_pytorch": 2.5,
            "pydensecrf_over_refiner": 1000,
            "pytorch_and_pydensecrf_over_api": 252,
            "node_overhead_over_relay": 1.5,
            "bag_rate_over_api": 0.8,
        }
    ]
