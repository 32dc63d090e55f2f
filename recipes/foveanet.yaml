# The shipped model. It needs one GPU with 40 GB, and the labels that teacher.yaml makes.
#   foveanet train foveanet --data DATA --output runs/foveanet
name: foveanet-camvid
classes: camvid
hierarchy:
  - [sky, building, vegetation, fence]
  - [road, sidewalk]
  - [pole, sign]
  - [vehicle, pedestrian, cyclist]
start_from: shipped
cache_gigabytes: 16

data:
  camvid: {path: camvid}
  kitti: {path: kitti}
  bdd100k:
    path: bdd100k
    masks: model_labels
    box_classes: [bicycle, bus, car, motorcycle, person, rider, truck]
  taught: {path: bdd100k-taught, val: null}

stages:
  enet:
    data: &all {camvid: 5, kitti: 2, bdd100k: 2, taught: 7}
    steps: 12000
    batch: 16
    crop: [768, 576]
    zoom: [0.65, 1.5]
    mix: 0.25
    vary: 0.6
    optimiser: muon
    rate: 3.0e-3
    weight_decay: 0.03  # No `compile`: with it, ENet's loss diverged on an H100 under PyTorch 2.11.
  fcn:
    data: *all
    steps: 4880
    batch: 16
    crop: [768, 576]
    zoom: [0.62, 1.6]
    mix: 0.6
    vary: 0.85
    fovea: 0.3
    optimiser: muon
    rate: 1.4e-3
    backbone_rate: 9.0e-4
    keep: 0.4
    compile: true
  pen:
    data: {bdd100k: 14, kitti: 1, camvid: 1}
    steps: 711
    batch: 12
    crop: [1024, 576]
    zoom: [0.85, 1.25]
    rare: 0
    vary: 0.3
    optimiser: muon
    rate: 3.0e-3
  detector:
    data: {bdd100k: 7, kitti: 1}
    steps: 1152
    batch: 16
    crop: [768, 448]
    zoom: [0.65, 1.4]
    rare: 0.3
    vary: 0.3
    optimiser: muon
    rate: 4.0e-3
  refiners:
    data: {camvid: 2, kitti: 1, bdd100k: 1}
    steps: 750
    batch: 1
    zoom: [0.85, 1.4]
    vary: 0.5
    rate: 0.04
    weight_decay: 0
  plain-crfs:
    part: refiners
    baseline: true
    data: {camvid: 1, kitti: 1}
    steps: 200
    batch: 1
    zoom: [0.7, 1.4]
    vary: 0.3
    rate: 0.04
    weight_decay: 0
