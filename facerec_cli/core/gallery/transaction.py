"""Make or change a model in one step, whatever other commands and threads do meanwhile."""

import os
import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from weakref import WeakValueDictionary

from ..errors import ClusterError, FacerecError
from ..storage.database import ChangedError, check_path, is_blank
from ..storage.model import MODEL, ModelStore, Settings
from ..vision.alignment import Alignment

_model_locks = WeakValueDictionary[str, "threading.RLock"]()
_locks_guard = threading.Lock()


def change_model[R](path: str, update: Callable[[ModelStore], R], dry_run: bool = False) -> R:
    """Run `update` on a model, and run it again if another command changed the model meanwhile.

    A model that does not exist yet appears only once `update` has filled it. One of an earlier
    format is migrated in the same transaction.
    """
    check_path(path, MODEL)
    with _locks_guard:
        lock = _model_locks.setdefault(os.path.realpath(path), threading.RLock())
    with lock:
        while True:
            existed = not is_blank(path)
            try:
                return (_update if existed else _create)(path, update, dry_run)
            except ChangedError:
                continue
            except FacerecError, OSError:
                # Another command may have made the model, and in finishing deleted our draft.
                if existed or is_blank(path):
                    raise


def _update[R](path: str, update: Callable[[ModelStore], R], dry_run: bool) -> R:
    """Run `update` on a model that exists, or on a copy of it for a dry run."""
    with closing(ModelStore(path)) as store:
        if dry_run:
            store.continue_on_a_copy()
        if store.format == MODEL.format:
            return update(store)
        with store.writing():
            return update(store)


def _create[R](path: str, update: Callable[[ModelStore], R], dry_run: bool) -> R:
    """Run `update` on an empty draft, and then give the draft the model's name."""
    with staging_folder(path, dry_run) as staging, tempfile.TemporaryDirectory(dir=staging) as temp:
        draft = os.path.join(temp, "model")
        with closing(ModelStore(draft, shown_as=path, create=True)) as store:
            nobody = store.roster(verify=False).hash
            store.put_settings(Settings(Alignment(), "", "", secrets.token_bytes(16), nobody, {}))
            result = update(store)
        if not dry_run:
            _publish(draft, os.path.realpath(path))
        return result


def _publish(draft: str, path: str) -> None:
    """Put a finished draft at the model's path, or raise `ChangedError` if a model is there now."""
    try:
        os.link(draft, path)
    except OSError:  # it exists, or this file system has no hard links
        if not is_blank(path):
            raise ChangedError from None
        os.replace(draft, path)


def staging_path(model: str) -> str:
    """Name the folder beside a model that holds the unfinished work of an enrolment."""
    return os.path.realpath(model) + ".staging"


@contextmanager
def staging_folder(model: str, dry_run: bool) -> Iterator[str]:
    """Make the staging folder, and delete it at the end.

    After Ctrl-C or the failure of a cluster it is kept, so that the next run can resume.
    """
    folder = tempfile.mkdtemp() if dry_run else staging_path(model)
    try:
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise FacerecError(
            f"{model}: cannot write in its folder ({cause}); nothing changed"
        ) from None
    resumable = False
    try:
        yield folder
    except (KeyboardInterrupt, ClusterError) as error:
        # SIGTERM arrives as a subclass of KeyboardInterrupt, and must leave nothing behind.
        resumable = type(error) in (KeyboardInterrupt, ClusterError) and not dry_run
        raise
    finally:
        if not resumable:
            shutil.rmtree(folder, ignore_errors=True)
