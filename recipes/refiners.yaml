# The refiners, onward from the shipped ones, over the frozen networks. A CPU is enough; the cache takes 5 GB of disk.
#   foveanet train refiners --data DATA --output runs/refiners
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
  camvid-full: {path: camvid-960x720}
  kitti: {path: kitti}

stages:
  refiners:
    data: {camvid-full: 1, kitti: 1}
    examples: 240
    steps: 400
    batch: 1
    zoom: [0.8, 1.3]
    vary: 0.6
    rate: 0.03
    weight_decay: 0
