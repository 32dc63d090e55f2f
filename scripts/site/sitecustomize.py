"""Under scripts/env, lets the checkout's `foveanet_ros` find the modules that rosidl generated elsewhere."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class GeneratedModules:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name == "foveanet_ros.msg" or name.startswith("foveanet_ros.foveanet_ros_s__"):
            return PathFinder.find_spec(name, [os.environ.get("FOVEANET_GENERATED", "")])
        return None


sys.meta_path.append(GeneratedModules)
