"""Reads a `sensor_msgs/PointCloud2` of rclpy or of a bag, and adds fields to it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Pixels
from foveanet_ros.observation import stamp_of

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
UINT8, FLOAT32, FLOAT64 = 2, 7, 8  # Datatypes of sensor_msgs/PointField.
ADDED_FIELDS = ("class_id", "confidence")
MAX_POINTS = 10_000_000
_ADDED_BYTES = 4  # Two are padding, so that floats stay aligned.


class CloudError(FoveaNetError):
    """One cloud cannot be used. The next may be fine."""


class Cloud:
    def __init__(self, message: Any) -> None:
        self.message = message
        self.stamp, self.frame_id = stamp_of(message.header), message.header.frame_id
        width, height, step = message.width, message.height, message.point_step
        if width * height > MAX_POINTS:
            raise CloudError(f"The cloud has {width * height} points, over the limit of {MAX_POINTS}.")
        self._fields = {field.name: field for field in message.fields}
        for axis in "xyz":
            field = self._fields.get(axis)
            if not field or field.datatype not in (FLOAT32, FLOAT64) or field.offset + _size(field) > step:
                raise CloudError(f"The cloud has no float field {axis}. Its fields: {', '.join(self._fields)}.")
        row_step = max(message.row_step, width * step) if height > 1 else width * step  # Some drivers leave it 0.
        data = np.frombuffer(message.data, np.uint8)
        if len(data) < height * row_step:
            raise CloudError(f"The cloud has {len(data)} bytes, too few for {width}x{height} points of {step}.")
        self._records = data[: height * row_step].reshape(height, row_step)[:, : width * step].reshape(-1, step)

    def __len__(self) -> int:
        return len(self._records)

    def points(self) -> NDArray[np.float32]:
        """Rows of x, y and z."""
        points = np.empty((3, len(self)), np.float32)
        order = ">" if self.message.is_bigendian else "<"
        for axis, name in zip(points, "xyz", strict=True):
            field = self._fields[name]
            kind = {"names": [name], "formats": [f"{order}f{_size(field)}"], "offsets": [field.offset]}
            axis[:] = self._view(self._records, kind)[name]
        return points.T

    def with_labels(self, class_ids: Pixels, confidences: Pixels) -> tuple[dict[str, int], Pixels]:
        """The offset of each added field, and the points' bytes with those fields at their end."""
        step = self.message.point_step
        names = ADDED_FIELDS
        while self._fields.keys() & set(names):  # The cloud's own fields keep their names.
            names = f"foveanet_{names[0]}", f"foveanet_{names[1]}"
        records = np.empty((len(self), step + _ADDED_BYTES), np.uint8)
        own = {"names": ["own"], "formats": [f"V{step}"], "offsets": [0]}
        added = self._view(records, {"names": ["added"], "formats": ["<u4"], "offsets": [step]})
        self._view(records, own)["own"] = self._view(self._records, own)["own"]
        added["added"] = class_ids | (confidences.astype(np.uint16) << 8)
        return {names[0]: step, names[1]: step + 1}, records

    @staticmethod
    def _view(records: Pixels, kind: Any) -> NDArray[Any]:
        return np.frombuffer(records.reshape(-1).data, np.dtype(kind | {"itemsize": records.shape[1]}))


def _size(field: Any) -> int:
    return 4 if field.datatype == FLOAT32 else 8
