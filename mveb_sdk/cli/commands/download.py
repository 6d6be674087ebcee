"""`mveb-sdk download`."""

from pathlib import Path
from typing import Annotated

import typer

from mveb_sdk.cli.output import say
from mveb_sdk.encoders import ProtocolName
from mveb_sdk.errors import MvebError, UsageError


def command(
    benchmark: Annotated[list[str] | None, typer.Option(help="Such as mveb or mveb-video.")] = None,
    task: Annotated[list[str] | None, typer.Option(help="A task's name, or a task file.")] = None,
    model: Annotated[str | None, typer.Option(help="Only the tasks that this model can run.")] = None,
    protocol: Annotated[ProtocolName, typer.Option(help="Some tasks read other data under paper.")] = "own",
    cache_dir: Annotated[Path | None, typer.Option(help="Default: $MVEB_CACHE_DIR, else the user's.")] = None,
) -> None:
    """Fetch and prepare tasks' data, so that `evaluate` needs no internet. Exits with 1 if any failed."""
    from mveb_sdk.files import default_cache_dir
    from mveb_sdk.lookup import get_model
    from mveb_sdk.runner.downloads import download_plan, require_free_space
    from mveb_sdk.runner.settings import Settings
    from mveb_sdk.tasks.lookup import get_benchmark, get_tasks

    if not (benchmark or task):
        raise UsageError("Say what to download: --benchmark or --task.")
    tasks = get_tasks(*(get_benchmark(name).name for name in benchmark or []), *task or [])
    if model:
        spec = get_model(model).spec
        tasks = [each for each in tasks if not each.skip_reason(spec)]
        if not tasks:
            raise UsageError(f"{model} can run none of these tasks.")
    cache_dir = (cache_dir or default_cache_dir()).expanduser().absolute()
    settings = Settings(protocol=protocol, cache_dir=cache_dir)
    require_free_space([download_plan(tasks, settings)], settings, "Make room, or give another --cache-dir.")
    failures = 0
    for number, each in enumerate(tasks, start=1):
        say(f"[{number}/{len(tasks)}] {each.name}")
        try:
            each.load(protocol, cache_dir)
        except MvebError as error:
            failures += 1
            say(f"{each.name} failed: {error}", style="red")
    say(f"Tasks ready in {cache_dir}: {len(tasks) - failures} of {len(tasks)}.")
    raise typer.Exit(int(failures > 0))
