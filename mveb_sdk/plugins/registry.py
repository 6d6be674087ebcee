"""Finding installed plugins and what they register."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pluggy

from mveb_sdk.errors import PluginError
from mveb_sdk.plugins.hooks import GROUP, Hooks, ModelEntry

if TYPE_CHECKING:
    from mveb_sdk.media.decoder import Decoder
    from mveb_sdk.tasks.task import Benchmark, Task

T = TypeVar("T")
logger = logging.getLogger(__name__)


@dataclass
class Plugin:
    distribution: str
    version: str
    error: str | None = None

    def fail(self, error: BaseException) -> None:
        self.error = f"{type(error).__name__}: {error}"
        logger.warning("The plugin %s failed and is left out: %s", self.distribution, self.error)


@dataclass(frozen=True)
class Registered(Generic[T]):
    value: T
    plugin: Plugin


@dataclass
class Registry:
    plugins: dict[str, Plugin] = field(default_factory=dict)
    _manager: pluggy.PluginManager = field(default_factory=lambda: pluggy.PluginManager(GROUP))

    def __post_init__(self) -> None:
        self._manager.add_hookspecs(Hooks)

    def discover(self) -> None:
        for point in entry_points(group=GROUP):
            plugin = Plugin(point.dist.name, point.dist.version) if point.dist else Plugin(point.name, "")
            key = f"{plugin.distribution}:{point.name}"
            self.plugins[key] = plugin
            try:
                self._manager.register(point.load(), key)
            except (Exception, SystemExit) as error:
                plugin.fail(error)

    def add(self, hooks: object, distribution: str, version: str = "0") -> None:
        """Register a module or object that has no entry point."""
        self._manager.register(hooks, distribution)
        self.plugins[distribution] = Plugin(distribution, version)

    def models(self) -> dict[str, Registered[ModelEntry]]:
        return self._collect("model")

    def tasks(self, built_in: Iterable[Task] = ()) -> dict[str, Registered[Task]]:
        return self._collect("task", built_in)

    def benchmarks(self, built_in: Iterable[Benchmark] = ()) -> dict[str, Registered[Benchmark]]:
        return self._collect("benchmark", built_in)

    def decoders(self, built_in: Iterable[Decoder] = ()) -> dict[str, Registered[Decoder]]:
        return self._collect("decoder", built_in)

    def _collect(self, kind: str, built_in: Iterable[Any] = ()) -> dict[str, Registered[Any]]:
        core = Plugin("mveb-sdk", "")
        found = {value.name: Registered(value, core) for value in built_in}
        # Hooks are called one by one, so that a plugin that raises does not stop the others.
        for hook in getattr(self._manager.hook, f"mveb_{kind}s").get_hookimpls():
            plugin = self.plugins[hook.plugin_name]
            if plugin.error:
                continue
            try:
                offered = [((v.spec if kind == "model" else v).name, v) for v in hook.function()]
            except Exception as error:
                plugin.fail(error)
                continue
            for name, value in offered:
                if name in found:
                    raise PluginError(
                        f"Both {found[name].plugin.distribution} and {plugin.distribution} register the "
                        f"{kind} {name!r}. Uninstall one of them, or rename its {kind}."
                    )
                found[name] = Registered(value, plugin)
        return found


@cache
def registry() -> Registry:
    """The installed plugins, imported once per process."""
    installed = Registry()
    installed.discover()
    return installed
