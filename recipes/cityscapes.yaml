# The shipped networks, at the shipped speed, with Cityscapes' 19 classes. Copy this file for your own data.
#   foveanet train cityscapes --data DATA --output runs/cityscapes
name: foveanet-cityscapes
classes: cityscapes
start_from: shipped  # `pretrained` starts from ImageNet alone, with nothing learned from the shipped model's data.

data:
  cityscapes: {path: cityscapes}

stages:
  # The fovea branch learns from the windows that PEN picks, so PEN learns both before and after it.
  first-pen: &pen
    part: pen
    data: &all {cityscapes: 1}
    steps: 2000
    crop: [1024, 512]
    zoom: [0.85, 1.25]
    rare: 0
    rate: 0.002
  fcn: {data: *all, epochs: 200, crop: [768, 576], zoom: [0.7, 1.8], mix: 0.5, backbone_rate: 0.0005}
  pen: *pen
  detector: {data: *all, steps: 4000, crop: [768, 448], zoom: [0.7, 1.5], rate: 0.003}
  enet: {data: *all, epochs: 200, crop: [768, 576], zoom: [0.7, 1.8], rate: 0.004}
  refiners: &refiners {data: *all, steps: 1500, batch: 1, zoom: [0.8, 1.4], vary: 0.6, rate: 0.03, weight_decay: 0}
  plain-crfs: {<<: *refiners, part: refiners, baseline: true, steps: 400}
