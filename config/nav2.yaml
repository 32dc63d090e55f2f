# The parts of a Nav2 parameter file that use this node, for Jazzy and later. Merge them into yours.
# The distances suit a car with a camera 1.4 m high; docs/navigation.md says how to choose them.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      rolling_window: true  # The static layer takes a map in the vehicle's frame only in a rolling window.
      width: 30
      height: 30
      resolution: 0.2
      update_frequency: 10.0
      publish_frequency: 2.0
      footprint: "[[3.6, 0.9], [3.6, -0.9], [-0.9, -0.9], [-0.9, 0.9]]"
      track_unknown_space: true  # Otherwise what no camera sees would be free.
      trinary_costmap: false  # Otherwise a sidewalk would cost as little as the road.
      plugins: [ground_layer, camera_layer, inflation_layer]
      # What the cameras see now, with each class's cost. It overwrites the layers before it, so it comes first.
      ground_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /foveanet/costmap
        map_subscribe_transient_local: false  # The node does not latch a map that would soon be stale.
      # Remembers obstacles that have left the view. A lidar gets a layer of its own, which a camera cannot clear.
      camera_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        min_obstacle_height: -1.0  # The scan lies on the ground, and the vehicle pitches.
        observation_sources: camera
        camera:
          topic: /foveanet/camera/scan
          data_type: LaserScan
          marking: true
          clearing: true
          inf_is_valid: true  # Infinite means free out to range_max.
          min_obstacle_height: -1.0
          max_obstacle_height: 2.0
          obstacle_max_range: 12.0  # Under the scan's range_max, or open road is marked there.
          raytrace_min_range: 5.5  # At least the scan's range_min, or what is too near to see is cleared.
          raytrace_max_range: 14.0
          expected_update_rate: 0.5  # Seconds. Without a scan for this long, the controller stops.
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 2.0
        cost_scaling_factor: 2.0

collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    source_timeout: 0.5  # A silent, blinded or stale camera sends no scan, and the vehicle stops.
    polygons: [stop_ahead]
    stop_ahead:
      type: polygon
      points: "[[7.0, 1.0], [7.0, -1.0], [3.6, -1.0], [3.6, 1.0]]"  # It must reach past the scan's range_min.
      action_type: stop
      min_points: 3
    observation_sources: [camera]
    camera:
      type: scan
      topic: /foveanet/camera/scan
