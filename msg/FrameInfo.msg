# How one frame's masks were made.

std_msgs/Header header  # The camera frame's own.
string mode             # The path that ran: "accurate" or "fast".
string backend          # "tensorrt" or "cpu".
float32 seconds         # From the camera's pixels to the last mask, without transport.
