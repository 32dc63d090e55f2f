"""Other people's weights, which a model names and their own hub serves."""

import logging
import os
import tempfile
from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field

from foveanet_ros.errors import ModelError
from foveanet_ros.records import Strict
from foveanet_ros.storage.checksums import checksum

logger = logging.getLogger(__name__)

GRAPH_PREFIX = "downloads/"  # In a graph, marks a weight file that is in `download_folder`.


def download_folder() -> Path:
    """Not the cache, which may be emptied: a vehicle cannot always download again."""
    return Path(os.environ.get("FOVEANET_DOWNLOADS") or user_data_path("foveanet")).expanduser()


class Download(Strict):
    """One file of one commit of a repository on Hugging Face."""

    name: str = Field(pattern=r"^\w[\w.-]*$")  # Its name in `download_folder`.
    repository: str
    revision: str = Field(pattern=r"^[0-9a-f]{40}$")
    file: str
    sha256: str
    megabytes: int
    licence: str

    @property
    def path(self) -> Path:
        return download_folder() / self.name

    def is_present(self) -> bool:
        return self.path.is_file()

    def fetch(self) -> Path:
        """Checks the file, and downloads it if it is missing or damaged. It appears whole or not at all."""
        if self.is_present():
            if checksum(self.path) == self.sha256:
                return self.path
            logger.warning("%s is damaged: it does not have the checksum in the manifest.", self.path)
        folder = download_folder()
        logger.info("Downloading %s (%d MB, %s) to %s", self.repository, self.megabytes, self.licence, folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
                self._download_into(Path(scratch)).replace(self.path)
        except OSError as error:
            raise ModelError(
                f"Cannot write {self.path} ({error.strerror}). Set FOVEANET_DOWNLOADS to a writable folder."
            ) from None
        return self.path

    def _download_into(self, folder: Path) -> Path:
        from huggingface_hub import hf_hub_download  # Slow to import, and seldom needed.

        remedy = (
            "Without a network, run `foveanet download` on another computer, and copy the folder that it names "
            f"to {download_folder()}, or to wherever FOVEANET_DOWNLOADS points."
        )
        try:
            path = Path(hf_hub_download(self.repository, self.file, revision=self.revision, local_dir=folder))
        except Exception as error:  # Its errors come from three libraries, and share no base.
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            raise ModelError(f"Cannot download {self.repository} ({cause}). {remedy}") from None
        if checksum(path) != self.sha256:
            raise ModelError(f"What was downloaded for {self.repository} has the wrong checksum. Try again. {remedy}")
        return path
