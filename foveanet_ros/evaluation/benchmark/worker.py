"""A process that times a job's cases in turn. It ends at the first failure, which may have spoilt its GPU context."""

import json
import logging
import traceback
from importlib import import_module
from pathlib import Path

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.evaluation.benchmark.job import Case, Job, Row


def main(job_file: str) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("foveanet_ros").setLevel(logging.INFO)
    job = Job.model_validate_json(Path(job_file).read_bytes())
    for case in job.cases:
        row = _measure(job, case)
        with job.rows_file.open("a", encoding="utf-8") as rows:
            rows.write(json.dumps(row) + "\n")
        if row["status"] != "measured":
            return


def _measure(job: Job, case: Case) -> Row:
    module, _, name = job.function.partition(".")
    try:
        return {"status": "measured", **getattr(import_module(f"{__package__}.{module}"), name)(job, case)}
    except ModuleNotFoundError as error:
        return {"status": "skipped", "note": f"{error.name} is not installed"}
    except FoveaNetError as error:
        return {"status": "failed", "note": str(error)}
    except Exception as error:
        traceback.print_exc()
        return {"status": "failed", "note": f"{type(error).__name__}: {error}".splitlines()[0]}
