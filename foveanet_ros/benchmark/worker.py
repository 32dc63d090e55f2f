"""A process that times an order's cases in turn. It ends at the first failure, which may spoil its GPU context."""

import json
import logging
import traceback
from importlib import import_module
from pathlib import Path

from foveanet_ros.benchmark.order import Case, Order, Row
from foveanet_ros.errors import FoveaNetError


def main(order_file: str) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("foveanet_ros").setLevel(logging.INFO)
    order = Order.model_validate_json(Path(order_file).read_bytes())
    for case in order.cases:
        row = _measure(order, case)
        with order.rows_file.open("a", encoding="utf-8") as rows:
            rows.write(json.dumps(row) + "\n")
        if row["status"] != "measured":
            return


def _measure(order: Order, case: Case) -> Row:
    module, _, name = order.function.partition(".")
    try:
        return {"status": "measured", **getattr(import_module(f"{__package__}.{module}"), name)(order, case)}
    except ModuleNotFoundError as error:
        return {"status": "skipped", "note": f"{error.name} is not installed"}
    except FoveaNetError as error:
        return {"status": "failed", "note": str(error)}
    except Exception as error:
        traceback.print_exc()
        return {"status": "failed", "note": f"{type(error).__name__}: {error}".splitlines()[0]}
