# The shipped model's heads, over its frozen networks. A CPU is enough; the cached features take up to 14 GB of disk.
#   foveanet train heads --data DATA --output runs/heads
name: foveanet-camvid
classes: camvid
hierarchy:
  - [sky, building, vegetation, fence]
  - [road, sidewalk]
  - [pole, sign]
  - [vehicle, pedestrian, cyclist]
heads: [obstacles, markings, context]
start_from: shipped
cache_gigabytes: 0

data:
  camvid: {path: camvid}
  camvid-full: {path: camvid-960x720}
  kitti: {path: kitti}
  bdd100k:
    path: bdd100k
    masks: model_labels
    box_classes: [bicycle, bus, car, motorcycle, person, rider, truck]

stages:
  fcn_head: &road
    data: {camvid-full: 6, camvid: 1, kitti: 4, bdd100k: 7}
    examples: 10000
    steps: 5000
    batch: 12
    crop: [192, 160]
    zoom: [0.8, 2.1]
    vary: 0.5
    jaccard: 0.3
    optimiser: muon
    rate: 6.0e-3
  enet_head:
    <<: *road
    steps: 7000
    zoom: [0.75, 1.4]
  context_head:
    data: {camvid-full: 3, camvid: 5, kitti: 4, bdd100k: 6}
    examples: 2000
    steps: 3600
    batch: 12
    crop: [384, 384]
    zoom: [0.9, 1.35]
    vary: 0.3
    optimiser: muon
    rate: 3.0e-3
