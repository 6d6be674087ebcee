"""What a model really read, in a form that a later run can verify without loading it."""

import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mveb_sdk.errors import ModelError
from mveb_sdk.models.checkpoints import first_changed, is_by_product
from mveb_sdk.models.file_digests import digest_of_values, file_digests
from mveb_sdk.models.imports import Imports, locations
from mveb_sdk.models.module_values import own_changes_ignored, values_as_set
from mveb_sdk.plugins.reads import Reads, Stamps, at_import, is_library, stamp, watching

# Each build for a processor or GPU has other files, and computes the same.
_PLATFORM = frozenset({"torch", "torchaudio", "torchvision", "numpy"})
# A result records their versions. An upgrade makes new vectors, but no other model.
_TOOLS = frozenset({
    "transformers", "timm", "sentence_transformers", "peft", "safetensors", "huggingface_hub", "PIL", "av",
    "scipy", "sklearn", "tqdm", "packaging", "pydantic",
})  # fmt: skip
_OF_THE_PROCESS = frozenset({"RANK", "LOCAL_RANK", "WORLD_SIZE", "CUDA_VISIBLE_DEVICES"})
Facts = dict[str, str | None]


def observe(names: Iterable[str]) -> Facts:
    """The present value of each fact. Its name is `kind:subject`."""
    split = {name: name.split(":", 1) for name in names}
    files = file_digests(subject for kind, subject in split.values() if kind == "file")
    return {
        name: files[subject] if kind == "file" else digest_of_values(_value(kind, subject))
        for name, (kind, subject) in split.items()
    }


def _value(kind: str, subject: str) -> object:
    match kind:
        case "package":
            places = list(map(Path, locations(subject)))
            files = [file for place in places for file in sorted(place.rglob("*.py"))] or places
            return list(file_digests(map(str, files)).values())
        case "folder" if Path(subject).is_dir():
            return sorted(path.name for path in Path(subject).glob("*") if not is_by_product(path))
        case "variable":
            return os.environ.get(subject)
        case "values":
            return values_as_set(subject)
        case "location":
            return locations(subject)
        case "stamps":
            return sys.prefix, list(map(stamp, subject.split("\n")))
        case "unknown":
            return uuid.uuid4()
    return None


@dataclass
class Footprint:
    contents: Facts = field(default_factory=dict)
    """Code and files. With any other, it is another model."""
    surroundings: Facts = field(default_factory=dict)
    """What seldom matters. After a change the model is loaded, and some of its vectors are compared."""
    unexplained: str | None = None
    """Tells it from a model that had the same contents and yet computed otherwise."""

    def is_current(self) -> bool:
        return all(observe(facts) == facts for facts in (self.contents, self.surroundings))

    def covers(self, loaded: "Footprint") -> bool:
        """Whether the model that is now loaded has these contents, wherever they lie."""
        now, present = observe(self.contents), set(loaded.contents.values())
        return present <= set(self.contents.values()) and all(
            value in present or value == now[name] for name, value in self.contents.items()
        )

    def updated(self, loaded: "Footprint") -> "Footprint":
        """Keeps the files that this load has not needed, such as those of another modality."""
        present = set(loaded.contents.values())
        others = {name: value for name, value in self.contents.items() if value not in present}
        return Footprint(others | loaded.contents, dict(loaded.surroundings), self.unexplained)

    def own_contents(self) -> list[str]:
        """Free of paths, and so the same on any machine."""
        own = (value for name, value in self.contents.items() if name.removeprefix("package:") not in _TOOLS)
        return sorted(set(filter(None, own)))


class Recorder:
    """Follows one model while it loads and encodes."""

    def __init__(self, name: str, roots: Iterable[str], checkpoint: Mapping[str, str | None]) -> None:
        """`checkpoint` has the stamps of the files that the model's revision stands for."""
        self._name, self._checkpoint, self._roots = name, checkpoint, list(roots)
        self._imports, self._reads = Imports(self._roots), Reads()
        self._stamps: Stamps = {}
        self._mapped: Stamps = {}
        self._fault: str | None = None
        self.footprint = Footprint()
        self.outdated: str | None = None
        """A file that changed after this process imported it, so that what runs is not what is on disk."""
        self._take_stock()

    @contextmanager
    def watching(self, closely: bool) -> Iterator[None]:
        """Raises `ModelError` if a file changes under the model."""
        if self._fault:
            raise ModelError(self._fault)
        before = self._count()
        with own_changes_ignored(self._own_modules()), watching(self._reads, closely):
            yield
        if closely or self._count() != before:
            self._take_stock()
        for path, then in self._mapped.items():
            now = stamp(path)
            # A file that was replaced whole has another inode, and the model keeps the old one.
            if now and then and now != then and now.rpartition(":")[2] == then.rpartition(":")[2]:
                raise self._changed(path)

    def require_same_checkpoint(self) -> None:
        if path := first_changed(self._checkpoint):
            raise self._changed(path)

    def _changed(self, path: str) -> ModelError:
        self._fault = (
            f"{path} changed while {self._name} was being read, so the weights are unknown. "
            "Evaluate a copy that training does not write to"
        )
        return ModelError(self._fault)

    def _own_modules(self) -> list[str]:
        return [module for module in self._imports.files.values() if module]

    def _count(self) -> int:
        reads = self._reads
        return len(reads.code) + len(reads.files) + len(reads.folders) + len(reads.written)

    def _take_stock(self) -> None:
        imports, reads = self._imports, self._reads
        imported = self._follow_imports()
        written = reads.written.union(*(each.written for each in imported))
        early = {path: then for each in imported for path, then in (each.code | each.files).items()}
        read = {
            path: then
            for path, then in (reads.files | early).items()
            if path not in written and not _is_incidental(path)
        }
        contents = self.footprint.contents
        for path in written:
            contents.pop(f"file:{path}", None)
        new = [path for path in {*read, *imports.files} if path not in self._stamps]
        for path, digest in file_digests(path for path in new if not self._in_checkpoint(path)).items():
            # Those that were looked for in vain matter once they appear.
            is_own = digest and (not is_library(path) or path.startswith(imports.own_locations()))
            (contents if is_own else self.footprint.surroundings)[f"file:{path}"] = digest
        for path in new:
            self._stamps[path] = now = stamp(path)
            if now != self._checkpoint.get(str(Path(path).absolute()), read.get(path, now)):
                if path in early:
                    self.outdated = path
                elif Path(path).is_file() and (read.get(path) or self._in_checkpoint(path)):
                    raise self._changed(path)
        packages = (f"package:{name}" for name in imports.libraries - _PLATFORM)
        contents |= observe(name for name in packages if name not in contents)
        self._note_surroundings(reads.folders.union(*(each.folders for each in imported)))

    def _in_checkpoint(self, path: str) -> bool:
        return str(Path(path).absolute()) in self._checkpoint

    def _follow_imports(self) -> list[Reads]:
        """What each module of the adapter's own code read when it was imported."""
        imports, reads = self._imports, self._reads
        # A second load in this process runs no import again, so the first module keeps them.
        if first := at_import.get(next(iter(imports.files), "")):
            first.code |= {path: then for path, then in reads.code.items() if not _is_incidental(path)}
        count = -1
        while count != (count := len(imports.files)):
            imported = [at_import[file] for file in imports.files if file in at_import]
            for path in {*reads.code, *(path for each in imported for path in each.code)}:
                if not _is_incidental(path):
                    imports.add_file(path)
        libraries = tuple(
            place for name in imports.libraries - _PLATFORM - _TOOLS for place in locations(name)
        )
        imported += [each for file, each in at_import.items() if file.startswith(libraries)]
        for file, text in imports.strings:
            reads.name(text)
            reads.name(Path(file).parent / text if "." in text else None)
        for module in imports.files.values():
            for value in list(getattr(sys.modules.get(module), "__dict__", {}).values()):
                reads.name(value)
        for variable in imports.variables:
            reads.name(os.environ.get(variable))
        return imported

    def _note_surroundings(self, folders: set[str]) -> None:
        imports = self._imports
        modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        installed = sorted(file for file in modules if isinstance(file, str) and is_library(file))
        names = [
            *(name for name in self.footprint.surroundings if name.startswith("file:")),
            *(
                f"folder:{path}"
                for path in folders
                if not (is_library(path) or _is_incidental(path) or path in sys.path)
            ),
            *(f"variable:{name}" for name in imports.variables - _OF_THE_PROCESS),
            *(f"location:{module.partition('.')[0]}" for module in self._own_modules()),
            *(f"values:{module}" for module in self._own_modules()),
            *(f"unknown:{root}" for root in self._roots if not locations(root.partition(".")[0])),
            "stamps:" + "\n".join(installed),
        ]
        self.footprint.surroundings = observe(names)
        with suppress(OSError):
            mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
            known = {**self._stamps, **self._checkpoint}
            self._mapped = {path: then for path, then in known.items() if os.path.realpath(path) in mapped}


def _is_incidental(path: str) -> bool:
    """Files that libraries read for themselves: their sources, their settings, and the Hub's token."""
    if path.endswith((".pyc", ".lock", ".netrc", ".pem")) or (is_library(path) and path.endswith(".py")):
        return True
    hub = sys.modules.get("huggingface_hub.constants")
    homes = (hub.HF_HUB_CACHE, hub.HF_TOKEN_PATH, f"{hub.HF_HOME}/modules", f"{hub.HF_HOME}/.") if hub else ()
    # Where a branch points to is part of the model. The files of a commit never change.
    return path.startswith(homes) and f"{os.sep}refs{os.sep}" not in path
