# Every parameter of the node, at its default. docs/node.md has the topics and the QoS overrides.
/**:
  ros__parameters:
    # Read once, at start.
    cameras: [camera]  # Each gets its topics under /foveanet/<name>/.
    autostart: true    # false leaves configuring and activating to a lifecycle manager.

    # These change only while the node is unconfigured.
    backend: auto      # auto, tensorrt or cpu.
    precision: auto    # auto, fp16, fp32 or int8.
    model: ""          # A folder from `foveanet export`; empty for the shipped model.
    # One block for each name in `cameras`:
    # camera:
    #   topic: /camera/image_raw  # Images or video. By default, /<name>/image_raw.
    #   ego_mask: ""              # A picture that is white on the vehicle's own body.
    #   rotation: auto            # Degrees clockwise that stand a frame upright: 0, 90, 180 or 270. auto asks TF.
    #   rectified: auto           # true or false. auto looks for `rect` in the topic's name.
    #   field_of_view: 0.0        # Degrees across the frame, in place of CameraInfo.
    #   height: 0.0               # Metres above the ground, in place of TF. With it:
    #   pitch: 0.0                # degrees downwards,
    #   yaw: 0.0                  # degrees to the left,
    #   x: 0.0                    # metres ahead of base_frame,
    #   y: 0.0                    # and metres to its left.
    base_frame: base_link         # The vehicle's TF frame, on the ground.
    odom_frame: odom              # If TF has it, the vehicle's motion between stamps is made up for.
    lidar_topic: /lidar/points    # The cloud that `points` labels.
    ground:                       # docs/navigation.md explains these.
      range: 25.0                 # Metres from the vehicle to the costmap's edge.
      resolution: 0.2             # Metres along one cell.
      min_confidence: 0.5         # Ground that the model is less sure of is unknown.
      clearance: 0.49             # Metres of air that may lie under a vehicle's body.
      timeout: 0.5                # Seconds after which a camera's cells become unknown.
      max_skew: 0.06              # Seconds that may lie between a cloud and a frame that labels it.
      # costs:
      #   sidewalk: 50            # From 0 to 100, by the class's name.

    # These change at any time, with `ros2 param set`.
    mode: accurate     # robust, accurate, fast, or auto, which drops to a faster one to keep the deadline.
    refine: true       # Publish segmentation_refined too.
    deadline: 0.1      # Seconds that mode auto allows a frame.
    aim_timeout: 1.0   # Seconds that a point on <name>/aim holds the fovea.
    warn_after: 2.0    # Seconds before a silent, frozen or blinded camera is reported.
    max_age: 1.0       # Seconds that a frame's stamp may differ from its arrival.
    startup_grace: 0.0 # Seconds, beyond warn_after, that a first frame may take.
