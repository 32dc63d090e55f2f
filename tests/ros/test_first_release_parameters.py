def test_the_first_releases_parameter_file_starts_the_node(first_release, probe, start_node, street):
    node = start_node(arguments=["--params-file", first_release / "config" / "foveanet.yaml"])
    assert probe.camera(node).segment(street, "segmentation_refined").height == len(street)
    assert "is not used" not in node.log
