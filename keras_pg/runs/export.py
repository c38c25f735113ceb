"""Writes the SavedModel, with the NumPy copy of the policy inside it."""

import shutil
from pathlib import Path
from typing import Any

from keras_pg.backend import tf
from keras_pg.errors import TrainingError
from keras_pg.policy.inference import Policy
from keras_pg.runs.endpoints import Endpoints
from keras_pg.runs.files import write_archive
from keras_pg.runs.folder import NUMPY_POLICY


def export(policy: Policy, target: Path, facts: dict[str, Any]) -> None:
    """Builds the model beside `target`, which is replaced only by a whole one."""
    new, old = (target.with_name(f".{target.name}.{age}") for age in ("new", "old"))
    shutil.rmtree(new, ignore_errors=True)
    try:
        endpoints = Endpoints(policy)
        signature = endpoints.signature().get_concrete_function()
        tf.saved_model.save(endpoints.module(), str(new), signatures=signature)
        (new / NUMPY_POLICY).parent.mkdir()
        write_archive(new / NUMPY_POLICY, policy.to_arrays(), facts)
        if target.exists():
            shutil.rmtree(old, ignore_errors=True)
            target.rename(old)
        new.rename(target)
    except tf.errors.OpError as error:
        raise TrainingError(f"Cannot write {target}: {error.message}") from None
    finally:
        shutil.rmtree(new, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)
