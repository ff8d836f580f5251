"""The files of an evaluation. Each record is written once, so any number of jobs can fill one folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from gpn_dgl.errors import GpnError, advising, reading
from gpn_dgl.files import PARTIAL_SUFFIX, Format, write_text

STUDY = Format("gpn-dgl-study", 1)
RECORD = Format("gpn-dgl-record", 1)
RESULTS = Format("gpn-dgl-evaluation", 1)
_LOCK = ".lock"


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def description(self) -> Path:
        return self.path / "study.json"

    @property
    def table(self) -> Path:
        return self.path / "table.md"

    def record(self, split: int, seed: int, method: str, experiment: str) -> Path:
        return self.path / "records" / f"split-{split}_seed-{seed}" / f"{method}_{experiment}.json"

    def records(self) -> list[dict[str, Any]]:
        return [self._read(file) for file in sorted(self.path.glob("records/*/[!.]*.json"))]

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / _LOCK):
            yield

    def require_usable(self) -> None:
        if self.path.exists() and not self.description.exists():
            others = [name for file in self.path.glob("*") if (name := file.name) not in (_LOCK, self.description.name)]
            if not self.path.is_dir() or not all(name.endswith(PARTIAL_SUFFIX) for name in others):
                raise GpnError(
                    f"{self.path} already exists and is neither empty nor an evaluation; choose another place"
                )

    def begin(self, description: dict[str, Any]) -> None:
        """Refuses a folder whose records would not be comparable with the new ones. A condition of None is unused."""
        self.require_usable()
        with self.locked():
            saved = self.described() if self.description.exists() else description
            used = {name: value for name, value in description["conditions"].items() if value is not None}
            conditions = {name: value or used.get(name) for name, value in saved["conditions"].items()}
            ours, theirs = used | description["settings"], conditions | saved["settings"]
            differences = [
                f"{name} {theirs.get(name)}, not {ours[name]}" for name in ours if ours[name] != theirs.get(name)
            ]
            if saved["data"]["fingerprint"] != description["data"]["fingerprint"]:
                differences = ["other data"]
            if differences:
                raise GpnError(f"{self.path} holds an evaluation with {'; '.join(differences)}. Choose another place")
            write_text(self.description, STUDY.dumps(saved | {"conditions": conditions}))

    def described(self) -> dict[str, Any]:
        with advising("Restore it, or evaluate in another place"), reading(self.description):
            saved = STUDY.read(self.description)
            return {name: saved[name] for name in ("data", "conditions", "settings")}

    @staticmethod
    def _read(file: Path) -> dict[str, Any]:
        with advising("Delete it, and it will be computed again"):
            return RECORD.read(file)
