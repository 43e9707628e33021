"""What every run needs around its stages: checked outputs, a workspace, workers, and a way past broken files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from hedgemap.engine.tasks import Engine
from hedgemap.engine.verifying import broken_files
from hedgemap.engine.workspace import DRAFTS, workspace
from hedgemap.errors import InputError, UnreadableFile, parameter
from hedgemap.options import Options
from hedgemap.outputs import (
    check_apart,
    check_free,
    check_not_input,
    check_room,
    check_writable,
    explained,
    move_into_place,
    new_folder,
)
from hedgemap.paths import Location, Paths, listed
from hedgemap.settings import Settings, load_settings
from hedgemap.sources.catalogue import Catalogue
from hedgemap.sources.delivery import Delivery

_LEAST_TILE_M = 16


@dataclass(frozen=True)
class Job:
    outputs: Sequence[Location]
    options: Options
    settings: Settings
    catalogue: Catalogue
    engine: Engine
    staging: Path
    shared: Location
    """A folder for this run alone, which its workers can reach."""

    @property
    def output(self) -> Location:
        return self.outputs[0]

    def staged(self, output: Location) -> Path:
        """Where to write an output. It is moved into place once the whole job has succeeded."""
        return self.staging / output.name

    def staged_folder(self, output: Location) -> Location:
        """The same for an output that is a folder, which workers write."""
        return self.shared / output.name

    def carry_out[T](self, open_inputs: Callable[[Catalogue], Delivery], stages: Callable[[Delivery], T]) -> T:
        def attempt() -> T:
            delivery = open_inputs(self.catalogue)
            self.engine.allow_threads(delivery.is_local)
            inputs = delivery.locations
            for output in self.outputs:
                check_not_input(output, inputs)
            try:
                return stages(delivery)
            except UnreadableFile as first:
                for error in broken_files(delivery, self.engine) if self.options.skip_unreadable else ():
                    if error.key != first.key and error.key not in self.catalogue.skipped:
                        self.catalogue.skip(error)
                raise

        return self.catalogue.attempt(attempt)


@contextmanager
def start_job(outputs: Sequence[Location], options: Options, inputs: Paths = None, corrects: str = "") -> Iterator[Job]:
    """`inputs` and `corrects` are as for `check_free`."""
    if options.tile_size is not None and not _LEAST_TILE_M <= options.tile_size < float("inf"):
        raise InputError(f"{parameter('tile_size')} is {options.tile_size:g}. Give {_LEAST_TILE_M} metres or more.")
    settings = load_settings(options.settings)
    catalogue = Catalogue(options.input_crs, options.skip_unreadable)

    def check_outputs() -> None:
        for output in outputs:
            check_free(output, options.overwrite, [*listed(inputs), options.aoi, options.exclude], corrects)
            check_writable(output)

    check_apart(outputs[0], [*outputs[1:], options.work])
    check_outputs()
    with explained(outputs[0]), workspace(outputs[0], options.work) as space:
        with Engine(space.local, options, space.shared) as engine:
            shared = space.shared / DRAFTS / uuid4().hex[:12]
            job = Job(outputs, options, settings, catalogue, engine, new_folder(space.local), shared)
            yield job
        check_room(space.local)
        # Hours may have passed, in which someone made or opened a file of the same name.
        check_outputs()
        for output in reversed(outputs):
            move_into_place(job.staged(output) if output.suffix else job.staged_folder(output), output)
