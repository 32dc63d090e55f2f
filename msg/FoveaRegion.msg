# The part of a frame that holds its far, small objects.

std_msgs/Header header            # The camera frame's own.
sensor_msgs/RegionOfInterest roi  # In camera pixels.
float32 score                     # The window's mean perspective score; higher is farther away.
