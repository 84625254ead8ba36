"""Running the tasks of a streamed table on a Dask cluster."""

import functools
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import cloudpickle

from paribus.core.errors import InputError, first_line, need, warn
from paribus.core.isolation import muted

Task = tuple[Path, int, Path]
"""Where a partition's rows wait, the position of the first, and where its result goes."""
Part = tuple[Path, str]
"""A result that has been written, and its hash."""
Run = Callable[[Path, int, Path], Part]


@functools.lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Run:
    """Dask would hide why a model fails to load, so it carries the work as plain bytes."""
    try:
        work: Run = cloudpickle.loads(packed)
    except Exception as error:
        raise InputError(
            f"A worker can't load the model ({first_line(error)}). Install the same libraries "
            "there, and put the folder of the model's module on its PYTHONPATH."
        ) from error
    return work


def _on_worker(packed: bytes, source: Path, first: int, target: Path) -> Part:
    return _unpacked(packed)(source, first, target)


def on_dask(work: Run, tasks: list[Task], address: str) -> Iterator[Part]:
    distributed = need("distributed", "--scheduler")
    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
        if not client.nthreads():
            warn(f"The scheduler at {address} has no worker. Waiting up to two minutes for one.")
        client.wait_for_workers(1, timeout=120)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Can't reach a Dask scheduler with a worker at {address} ({first_line(error)}). "
            "Start them, and give the address that the scheduler prints."
        ) from error
    with client:
        try:
            # As a task, and not as scattered data: the scheduler keeps a task, and makes its result
            # again when the last worker that holds it is lost.
            with muted():  # Dask would advise to scatter it.
                packed = functools.partial(bytes, cloudpickle.dumps(work))
                shared = client.submit(packed, key=f"paribus-model-{uuid.uuid4().hex}")
            futures = [client.submit(_on_worker, shared, *task, pure=False) for task in tasks]
            for future in distributed.as_completed(futures, loop=client.loop):
                yield future.result()
        except (OSError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise InputError(
                f"The cluster could not finish ({first_line(error)}). Its workers need enough "
                "memory, and the folder of results at the same path. Run again to resume."
            ) from error
