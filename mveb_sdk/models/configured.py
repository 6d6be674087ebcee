"""A model as one run uses it: loading it, and fixing its identity as it loads."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module

from mveb_sdk.encoders import DType, Encoder, ModelSpec
from mveb_sdk.errors import ModelError
from mveb_sdk.files import Stamps
from mveb_sdk.media.digests import digest_of_values
from mveb_sdk.models import manifest
from mveb_sdk.models.checkpoints import first_changed, stamps_when_hashed
from mveb_sdk.models.identity import (
    Identity,
    adapter_modules,
    adapter_packages,
    declaration,
    encode_made_up,
    library_versions,
    tensor_digest,
)
from mveb_sdk.models.live.borrowing import Call, held_tensors, owns_random_state, torch_modules
from mveb_sdk.models.model import ExternalLoader, Model, OptionsInUse, pick_device
from mveb_sdk.models.profile import Profile, Profiler
from mveb_sdk.plugins.reads import Reads, watching

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class ConfiguredModel:
    """A registered model, a file or server, or a live encoder."""

    model: Model | Encoder
    batch_size: int
    dtype: DType | None = None
    fingerprint: str | None = None
    needs_identity: bool = True
    """Not so for a live model of which neither vectors nor results are kept."""
    is_fast: bool = False
    batch_may_grow: bool = False
    is_profiled: bool = True
    """Not so in a training loop."""
    profile: Profile | None = field(default=None, init=False)
    identity: Identity | None = field(default=None, init=False)
    is_untouched: bool = field(default=False, init=False)
    """It is pinned, and no program can have altered it, so its cached vectors hold without a comparison."""

    def __post_init__(self) -> None:
        self._options = OptionsInUse()
        self._stamps: Stamps = {}
        model = self.model
        if self.external:
            self.identity = Identity("")
            self.is_untouched = True
        elif isinstance(model, Model):
            self._stamps |= stamps_when_hashed(model.checkpoint, model.spec.revision)
            if model.entry.is_pinned and model.spec.revision:
                self.identity = Identity(self._digest_of_sources(model))
                self.is_untouched = model.loader_module not in sys.modules

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    @property
    def is_identified(self) -> bool:
        """As far as the run needs it to be."""
        return bool(self.identity) or not self.needs_identity

    @property
    def is_live(self) -> bool:
        return not isinstance(self.model, Model)

    @property
    def external(self) -> ExternalLoader | None:
        """The file or server that gives its vectors."""
        loader = self.model.entry.loader if isinstance(self.model, Model) else None
        return loader if isinstance(loader, ExternalLoader) else None

    @cached_property
    def declared(self) -> str | None:
        """Part of each vector's key. `None` if the weights have no name, so that nothing is stored."""
        model, spec, ending = self.model, self.spec, " fast" if self.is_fast else ""
        if not isinstance(model, Model):
            return self.fingerprint and json.dumps([spec.name, spec.revision, self.fingerprint]) + ending
        if self.external:
            return self.external.identity if self.external.is_cached else None
        return declaration(model, self.dtype) + ending if spec.revision else None

    @property
    def weights(self) -> str | None:
        """Its identity as a result records it. The versions of libraries stand beside it there."""
        if not self.identity:
            return None
        label = self.identity.label
        if self.external:
            return digest_of_values(self.external.identity, label or None)
        return digest_of_values(self.spec.revision, self.fingerprint, self.identity.contents + label)

    @cached_property
    def versions(self) -> dict[str, str]:
        return library_versions(self.model if isinstance(self.model, Model) else None)

    @property
    def has_changed(self) -> bool:
        """One of its files is not what it was when it was hashed."""
        return bool(first_changed(self._stamps))

    def load(self, device: str | None, trust_remote_code: bool, call: Call) -> tuple[Encoder, str]:
        """The encoder and its device. The first load fixes the identity."""
        profiler = Profiler(call)
        encoder, device = self._load(device, trust_remote_code, profiler.call)
        if self.is_profiled and not self.profile:
            self.profile = profiler.profile(encoder, device)
        return encoder, device

    def _load(self, device: str | None, trust_remote_code: bool, call: Call) -> tuple[Encoder, str]:
        model = self.model
        if not isinstance(model, Model):
            return model, self._identify_live(model, call)
        device = pick_device(device)
        logger.info("Loading %s on %s in %s.", self.spec.name, device, self.dtype)
        if model.entry.is_pinned and self.identity:
            encoder = self._options.noted_in(model).load(device, self.dtype, trust_remote_code)
            if not self.identity.device:
                made_up = encode_made_up(encoder, call)
                self.identity = Identity(self.identity.contents, made_up, device, self.identity.label)
        else:
            encoder = self._load_watched(model, device, trust_remote_code, call)
        self.require_unchanged()
        return encoder, device

    def _identify_live(self, encoder: Encoder, call: Call) -> str:
        """Returns its device."""
        modules = torch_modules([encoder])
        weights = (weight for module in modules for weight in module.parameters(recurse=False))
        device = next((str(weight.device) for weight in weights), "cpu")
        if self.needs_identity and not self.identity:
            contents = tensor_digest(modules)
            made_up = encode_made_up(encoder, call)
            # It has no files to hash, so these vectors stand for its code and settings.
            for outputs in made_up.values():
                contents.update(b"".join(vector.tobytes() for vector in outputs.values()))
            self.identity = Identity(contents.hexdigest(), made_up, device)
        return device

    def _load_watched(self, model: Model, device: str, trust_remote_code: bool, call: Call) -> Encoder:
        if model.loader_module not in sys.modules:
            with suppress(Exception):  # loading meets it too, and says so
                with watching() as reads:
                    module = import_module(model.loader_module)
                manifest.remember_import(module, reads)
        with watching() as reads, _same_random_weights():
            encoder = self._options.noted_in(model).load(device, self.dtype, trust_remote_code)
            made_up = {} if self.identity else encode_made_up(encoder, call)
        self._stamps = reads.stamps | self._stamps
        if not self.identity:
            contents = (
                self._digest_of_manifest(model, reads),
                tensor_digest(held_tensors(encoder)).hexdigest(),
            )
            self.identity = Identity(digest_of_values(*contents), made_up, device)
        return encoder

    def _digest_of_manifest(self, model: Model, latest: Reads) -> str:
        checkpoint = stamps_when_hashed(model.checkpoint, model.spec.revision)
        latest.stamps = {path: stamp for path, stamp in latest.stamps.items() if path not in checkpoint}
        reads = manifest.all_reads(
            sys.modules[model.loader_module], model.entry.spec.name, model.plugin.reads, latest
        )
        modules = manifest.local_modules({*adapter_modules(model), *reads.modules})
        return digest_of_values(self._digest_of_sources(model), sorted({*modules, *reads.digests.values()}))

    @staticmethod
    def _digest_of_sources(model: Model) -> str:
        return digest_of_values(sorted(manifest.package_sources(adapter_packages(model))))

    def require_unchanged(self) -> None:
        """A model may read its files again at any time, or have mapped them into memory."""
        if path := first_changed(self._stamps):
            raise ModelError(
                f"{path} changed while {self.spec.name} was in use, so the weights are unknown. "
                "Evaluate a copy that nothing writes to"
            )

    def require_options_used(self) -> None:
        if isinstance(self.model, Model) and (ignored := self._options.ignored(self.model, self.dtype)):
            raise ModelError(
                f"the adapter never reads options.{ignored[0]}, so --{ignored[0]} would not apply. "
                "Use it in the loader, or leave the option out"
            )


@contextmanager
def _same_random_weights() -> Iterator[None]:
    """A layer that is left as it was initialised, such as an unused head, must not make another model."""
    torch = sys.modules.get("torch")
    with ExitStack() as undo:
        if torch and owns_random_state():
            undo.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(0)
        yield
