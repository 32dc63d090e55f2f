import warnings

import pytest
import torch

from foveanet_ros import Segmenter, Settings
from foveanet_ros.cli.main import main
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.evaluation.scoring import evaluate
from foveanet_ros.model.network import FoveaNet


def scores(data, model, **options):
    with Segmenter(Settings(model=model, backend="cpu", mode="fast", refine=False)) as segmenter:
        frames = DataSet(data / "camvid-960x720", "val", segmenter.manifest.classes)
        report, _ = evaluate(segmenter, frames, limit=12, **options)
    return {name: row["class_iou"] for name, row in report["methods"].items()}


@pytest.mark.data
def test_enet_loses_nothing_when_imported_and_gains_from_the_fovea_and_the_crf(data, first_release, tmp_path, caplog):
    enet, file = FoveaNet.load(first_release / "engines").enet, tmp_path / "enet.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(enet, (torch.zeros(1, 3, 720, 960),), file, dynamo=False, output_names=["logits", "features"])
    assert (
        main(["import", str(file), "--classes=camvid", "--output-name=logits", f"--output={tmp_path / 'model'}"]) == 0
    )
    assert "WARNING" not in caplog.text
    imported = scores(data, tmp_path / "model", ablation=True)
    assert imported["fast"] >= scores(data, first_release / "engines")["ENet"] - 0.2
    assert imported["accurate, refined"] >= imported["fast"] + 0.5
