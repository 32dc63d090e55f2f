# The road users in one frame.

std_msgs/Header header  # The camera frame's own.
Box[] boxes             # The best score first.
