"""Choose, among a profile's measurements, the one that stands for an identity today."""

from typing import Any

from pipeline.config.catalogue.entries import Source
from pipeline.config.folders import made_here_mark
from pipeline.config.plans import OWN
from pipeline.data.io.downloads import describe_source, has_local_copy, verify_local_copy
from pipeline.measurements.files import MeasurementFile, MeasurementFolder
from pipeline.measurements.keys import Identity, StudyData

PUBLISHED = "published"  # the version of a data set whose files are those that a download gives


def _version(source: dict[str, Any]) -> str:
    """`source` is an entry of sources.json. That of a corpus on the hub has its commit."""
    return PUBLISHED if source.get("as_downloaded") else source.get("commit") or source["digest"]


def local_versions(source: Source) -> set[str]:
    """Return the names of the version that this machine has, or would download.

    Published files also go by their digest, which a measurement holds if the catalogue had no checksum for them then.
    """
    files = verify_local_copy(source)
    versions = {describe_source(source, files)["digest"]} if files else set()
    if all(file.status == "published" for file in files.values()):
        versions.add(PUBLISHED)
    return versions


def newest(files: list[MeasurementFile]) -> MeasurementFile | None:
    return max(files, key=lambda file: file.header.ended, default=None)


class Finder:
    """A measurement is current if it has today's settings and code, and the right version of each data set.

    That version is the one that this machine has, or would download. With `allow_stand_ins`, a data set that this
    machine lacks has the version of its newest measurement. One version is used throughout, so the rows stay paired.
    """

    def __init__(
        self,
        folder: MeasurementFolder,
        data: StudyData,
        allow_stand_ins: bool,
        only_made_here: bool = False,
    ) -> None:
        self.folder, self.data = folder, data
        self.allow_stand_ins, self.only_made_here = allow_stand_ins, only_made_here
        self.outdated: set[str] = set()  # the keys for which there are only measurements of other code
        self._versions: dict[str, set[str]] = {}

    def find(self, identity: Identity) -> MeasurementFile | None:
        """Of several current measurements, return the newest."""
        candidates = self.of_any_code(identity)
        current = [file for file in candidates if identity.code in file.codes]
        if candidates and not current:
            self.outdated.add(identity.key)
        return newest(current)

    def of_any_code(self, identity: Identity) -> list[MeasurementFile]:
        return [
            file
            for file in self.folder.with_key(identity.key)
            if all(self._is_right_version(name, source) for name, source in file.header.sources.items())
            and (identity.precision == "auto" or set(file.header.precisions) <= {identity.precision})
            and (not self.only_made_here or made_here_mark(file.path).exists())
        ]

    def summary_of_user_task(self, name: str) -> dict[str, Any] | None:
        """Return a task's about.json, which says what kind of task its file holds."""
        key = self.data.task(name).key
        files = [file for file in self.folder.all() if file.header.task_key == key]
        return max(files, key=lambda file: file.header.ended).header.task_summary if files else None

    def _is_right_version(self, name: str, source: dict[str, Any]) -> bool:
        if name == OWN and "commit" not in source:  # the checksum of the user's files is in the key
            return True
        if name not in self._versions:
            self._versions[name] = self._version_to_use(name, source)
        return bool(self._versions[name] & {_version(source), source.get("digest")})

    def _version_to_use(self, name: str, source: dict[str, Any]) -> set[str]:
        """A corpus on the hub has the version of its newest measurement too, since its revision may be a branch."""
        if name != OWN and (has_local_copy(self.data.download.sources[name]) or not self.allow_stand_ins):
            return local_versions(self.data.download.sources[name])
        files = [file for file in self.folder.all() if name in file.header.sources]
        of_data_set = [file for file in files if file.header.sources[name].get("dataset") == source.get("dataset")]
        of_study = [file for file in of_data_set if file.path.parent.name == self.data.download.study]
        return {_version(max(of_study or of_data_set, key=lambda file: file.header.ended).header.sources[name])}
