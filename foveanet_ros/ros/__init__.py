"""What the node, the player and the launch files share."""
