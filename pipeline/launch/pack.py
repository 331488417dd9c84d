"""`lm-ablate pack`: replace each study's measurements by one archive, to keep a repository small."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.common.errors import one_of
from pipeline.launch.rebuild import measured_profiles
from pipeline.measurements.files import MeasurementFolder
from pipeline.measurements.packs import is_copy_of, replace_by_pack


@dataclass
class Packed:
    packs: list[str] = field(default_factory=list)
    measurements: int = 0
    bytes_before: int = 0
    bytes_after: int = 0

    def in_words(self) -> str:
        if not self.packs:
            return "There is nothing to pack."
        sizes = f"{self.bytes_before / 1e6:,.2f} MB to {self.bytes_after / 1e6:,.2f} MB"
        return f"Packed {self.measurements:,} measurements, from {sizes}. Commit the packs and the deletions together."


def pack(profile: str) -> Packed:
    """Earlier packs are never rewritten, so that clones still merge without conflict. A damaged file is left alone."""
    one_of(profile, measured_profiles(), "PROFILE", "a profile that has measurements")
    loose_by_study: dict[Path, list[Path]] = defaultdict(list)
    for file in MeasurementFolder(profile).all():
        if file.packed is None:
            loose_by_study[file.path.parent].append(file.path)
        elif is_copy_of(file.packed, file.path):  # its own file is still there if an earlier `pack` was cut short
            file.path.unlink()
    packed = Packed()
    for _, paths in sorted(loose_by_study.items()):
        packed.measurements += len(paths)
        packed.bytes_before += sum(path.stat().st_size for path in paths)
        path = replace_by_pack(paths)
        packed.bytes_after += path.stat().st_size
        packed.packs.append(path.as_posix())
    return packed
