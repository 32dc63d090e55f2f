"""The pip package: the library and the `foveanet` command. CMakeLists.txt builds the ROS 2 package."""

from xml.etree import ElementTree

from setuptools import find_packages, setup

MANIFEST = ElementTree.parse("package.xml")
SHARED = {f"foveanet_ros.share.{name}": name for name in ("config", "engines", "msg", "recipes")}

TRAIN = [
    "safetensors",
    "tensorboard",
    "timm",
    "torch",
]
FLEET = [
    "ray",
]


def tensorrt_for(cuda: int) -> list[str]:
    """A Jetson's TensorRT comes with JetPack."""
    return [f"cuda-bindings=={cuda}.*", "pycuda", f"tensorrt-cu{cuda}; platform_machine == 'x86_64'"]


setup(
    name="foveanet_ros",
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.10",
    packages=[*find_packages(include=["foveanet_ros", "foveanet_ros.*"]), *SHARED],
    package_dir=SHARED,
    package_data={"foveanet_ros": ["py.typed"], **{package: ["**/*"] for package in SHARED}},
    entry_points={"console_scripts": ["foveanet = foveanet_ros.cli.main:main"]},
    install_requires=[
        "apsw",
        "av>=17.1,<19",  # 19 refuses `metadata_errors`, without which Python 3.10's last fails on odd tags.
        "backports.zstd; python_version < '3.14'",
        "filelock",
        "huggingface_hub",
        "lz4",
        "numpy",
        "onnx",
        "opencv-python-headless",
        "openvino",
        "pillow",
        "platformdirs",
        "protobuf>=4.21",
        "psutil",
        "pycocotools>=2.0.8",
        "pydantic>=2",
        "pyyaml",
        "rosbags>=0.11",
        "scipy",
        "simplejpeg>=1.7",
        "tqdm",
    ],
    extras_require={
        "tensorrt": tensorrt_for(cuda=12),  # A CUDA 13 driver runs these too, but not the other way round.
        "tensorrt-cu13": tensorrt_for(cuda=13),
        "train": TRAIN,
        "fleet": FLEET,
        "test": [
            *TRAIN,
            *FLEET,
            "build",
            "cityscapesscripts",
            "hypothesis",
            "import-linter",
            "mypy",
            "numpy<2.3",  # cv_bridge, the tests' reference, needs these two bounds.
            "opencv-python-headless<5",
            "onnxscript",
            "pydensecrf2",
            "PyMaxflow",
            "pytest",
            "pytest-timeout",
            "ruff",
            "setuptools>=71",
            "tensorrt-rtx; platform_machine == 'x86_64'",
            "types-PyYAML",
            "types-tqdm",
        ],
    },
)
