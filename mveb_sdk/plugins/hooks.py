"""The hooks that a plugin can implement. A plugin is found through an entry point in the group `mveb_sdk`."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import pluggy

from mveb_sdk.encoders import Candidate, ModelEntry

GROUP = "mveb_sdk"
IMPORTED_AT = time.time()
"""When this module was imported. A plugin imports it, so no plugin's code in this process is older."""
hookimpl = pluggy.HookimplMarker(GROUP)
"""The decorator that marks a function of a plugin's module as a hook. `Hooks` lists the hooks."""
_hookspec = pluggy.HookspecMarker(GROUP)


class Named(Protocol):
    """Anything that has a name, such as a task, a benchmark, a family or a decoder."""

    @property
    def name(self) -> str: ...


class Hooks(Protocol):
    """The hooks that a plugin can implement. Each is a plain function of the plugin's module, without `self`.

    Mark each with `@hookimpl`, and name the module in the entry-point group `mveb_sdk`. A misspelt hook is an
    error, and so are two plugins that register one name.
    """

    @_hookspec
    def mveb_models(self) -> Iterable[ModelEntry]:
        """Register models by name.

        Returns
        -------
        Iterable[ModelEntry]
            An entry for each model. The hook runs on every start, so it should load no weights and import
            little.
        """

    @_hookspec
    def mveb_recognize(self, candidate: Candidate) -> ModelEntry | None:
        """Take on a Hub repository or a folder that no plugin has registered by name.

        Your hook is asked before those of the official adapters.

        Parameters
        ----------
        candidate
            The model's name, config and files.

        Returns
        -------
        ModelEntry | None
            An entry, or `None` to decline. The core then sets the name and the revision in the entry's spec.
        """

    @_hookspec
    def mveb_resolve(self, name: str) -> ModelEntry | None:
        """Take on a model's name of the form `prefix:rest`.

        Parameters
        ----------
        name
            The whole name, as the user typed it.

        Returns
        -------
        ModelEntry | None
            An entry, or `None` if the prefix is not yours.
        """

    @_hookspec
    def mveb_embedder(self, name: str) -> ModelEntry | None:
        """Take on a name whose vectors come from no local encoder. Vector files and servers come in this way.

        Parameters
        ----------
        name
            The name as the user typed it, such as a server's address.

        Returns
        -------
        ModelEntry | None
            An entry whose loader opens an embedder itself, or `None` to decline.
        """

    @_hookspec
    def mveb_prepare_task(self, task: Named, folder: Path) -> Named | None:
        """Change the way that a task file's data is read. The checks of a user's tables come in this way.

        Parameters
        ----------
        task
            A `Task` from a task file.
        folder
            The folder that holds the task file.

        Returns
        -------
        Task | None
            The task to run in its place, or `None` to decline.
        """

    @_hookspec
    def mveb_families(self) -> Iterable[Named]:
        """Add kinds of task.

        Returns
        -------
        Iterable[Family]
            An instance of each family.
        """

    @_hookspec
    def mveb_tasks(self) -> Iterable[Named]:
        """Add tasks, which users can then give by name.

        Returns
        -------
        Iterable[Task]
            The tasks, such as `read_task_file` returns.
        """

    @_hookspec
    def mveb_benchmarks(self) -> Iterable[Named]:
        """Add named lists of tasks.

        Returns
        -------
        Iterable[Benchmark]
            The benchmarks.
        """

    @_hookspec
    def mveb_decoders(self) -> Iterable[Named]:
        """Add video decoders, which users choose with the option `decoder`.

        Returns
        -------
        Iterable[Decoder]
            An instance of each decoder.
        """
