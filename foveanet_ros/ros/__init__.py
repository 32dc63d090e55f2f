"""The ROS 2 node and player: the only code that imports rclpy."""
