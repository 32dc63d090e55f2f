# FoveaNet as Li et al. (ICCV 2017) trained it on Cityscapes. It is far slower than the shipped model.
#   torchrun --nproc-per-node 4 -m foveanet_ros train paper --data DATA --output runs/paper
name: foveanet-paper
classes: cityscapes
architecture:
  backbone: resnet101
  output_stride: 16
  shared_stages: 2  # conv1 to res3
  full_size_pen: true
working_sizes: [[2064, 1032]]

data:
  cityscapes: {path: cityscapes}

stages:
  # PEN comes first, because it picks what the fovea branch learns from.
  pen: &paper
    data: {cityscapes: 1}
    crop: [896, 896]
    zoom: [1, 1]
    rare: 0
    vary: 0
    jaccard: 0
    optimiser: sgd
    rate: 0.001
    schedule: thirds
    epochs: 60  # A tenth of the rate after 20, and again after 40.
    batch: 4  # The paper gives neither this nor the weight decay.
    weight_decay: 0.0005
  fcn: *paper
  # The paper's detector is a Faster R-CNN, and it has no fast mode. These stages are ours.
  detector: {data: {cityscapes: 1}, epochs: 10, crop: [896, 896], rate: 0.002}
  enet: {data: {cityscapes: 1}, epochs: 200, crop: [896, 896], optimiser: muon, rate: 0.005}
  refiners: &refiners {data: {cityscapes: 1}, steps: 1500, batch: 1, zoom: [0.8, 1.4], vary: 0.6, rate: 0.03, weight_decay: 0}
  plain-crfs: {<<: *refiners, part: refiners, baseline: true, steps: 400}
