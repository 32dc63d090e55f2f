"""Decodes compressed video, from files and from ROS messages, and accounts for every packet."""
