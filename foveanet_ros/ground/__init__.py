"""From masks to the road: costmaps, scans, labelled points and detections. Nothing here needs ROS."""
