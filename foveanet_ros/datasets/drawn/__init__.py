"""Labels that are shapes in a text file, as COCO, CVAT, Labelme and YOLO keep them."""
