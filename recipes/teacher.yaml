# The teacher behind the shipped weights: DINOv2-base, taught by CamVid and KITTI.
#   foveanet label DATA/bdd100k --recipe teacher --data DATA --teacher runs/teacher --output DATA/bdd100k-taught
name: teacher
classes: camvid
cache_gigabytes: 12

data:
  camvid: {path: camvid}
  kitti: {path: kitti}
  # Model-labelled by an earlier teacher, so that this one starts from what that one knew. Leave it out for a first.
  bdd100k:
    path: bdd100k
    val: null
    masks: model_labels
    box_classes: [bicycle, bus, car, motorcycle, person, rider, truck]

stages:
  teacher:
    data: {camvid: 9, kitti: 4, bdd100k: 3}
    steps: 1053
    batch: 16
    crop: [448, 448]
    zoom: [0.45, 1.3]
    vary: 0.8
    rate: 8.0e-4
    backbone_rate: 6.0e-5
