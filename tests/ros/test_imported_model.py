import numpy as np

from foveanet_ros import Segmenter, Settings
from foveanet_ros.cli.main import main
from tests.importing import networks


def test_the_node_serves_an_imported_network_and_names_what_it_cannot(probe, start_node, bridge, street, tmp_path):
    function, example, exporter, options = networks.FORMS["bgr_bytes_to_ids"]
    file, model = networks.export(tmp_path / "mine.onnx", function, example, **exporter), tmp_path / "model"
    (tmp_path / "classes.txt").write_text("\n".join(networks.NAMES))
    arguments = [f"--classes={tmp_path / 'classes.txt'}", f"--output={model}", "--terms=Ours alone.", *options]
    assert main(["import", str(file), *arguments]) == 0

    node = start_node(model=str(model))
    raw, refined, fovea, _ = probe.camera(node).segment(
        street, "segmentation", "segmentation_refined", "fovea", "overlay"
    )
    with Segmenter(Settings(model=model, backend="cpu", precision="fp32")) as segmenter:
        expected = segmenter.segment(street)
    assert np.array_equal(bridge.imgmsg_to_cv2(raw), expected.mask)
    assert np.array_equal(bridge.imgmsg_to_cv2(refined), expected.refined)
    assert (fovea.roi.x_offset, fovea.roi.y_offset) == (expected.fovea.x, expected.fovea.y)
    assert "Its terms: Ours alone." in node.log
    (refusal,) = (line for line in node.log.splitlines() if "cannot serve" in line)
    assert all(name in refusal for name in ("boxes", "confidence", "heatmap"))
    assert not probe.node.count_publishers("/foveanet/camera/boxes")
