# Every parameter of the node, at its default. docs/node.md has the topics and the QoS overrides.
/**:
  ros__parameters:
    # Read once, at start.
    cameras: [camera]  # Each gets its topics under /foveanet/<name>/.
    autostart: true    # false leaves configuring and activating to a lifecycle manager.

    # These change only while the node is unconfigured.
    backend: auto      # auto, tensorrt or cpu.
    precision: fp16    # fp16, fp32 or int8.
    model: ""          # A folder from `foveanet export`; empty for the shipped model.
    # One block for each name in `cameras`:
    # camera:
    #   topic: /camera/image_raw  # Images or video. By default, /<name>/image_raw.
    #   ego_mask: ""              # A picture that is white on the vehicle's own body.

    # These change at any time, with `ros2 param set`.
    mode: accurate     # accurate, fast, or auto, which drops to fast to keep the deadline.
    refine: true       # Publish segmentation_refined too.
    deadline: 0.1      # Seconds that mode auto allows a frame.
    aim_timeout: 1.0   # Seconds that a point on <name>/aim holds the fovea.
    warn_after: 2.0    # Seconds before a silent, frozen or blinded camera is reported.
    max_age: 1.0       # Seconds that a frame's stamp may differ from its arrival.
    startup_grace: 0.0 # Seconds, beyond warn_after, that a first frame may take.
