"""What Keras's `fit` needs of a dataset, to lose and repeat no batch. It asks for neither, so this looks who calls."""

import gc
import sys
import threading
import traceback
from types import FrameType

from tfgraph.errors import SchemaError


def _is_of_keras(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("keras.")


def is_building() -> bool:
    """Whether Keras is taking a batch to build its model, after which it starts again.

    A strategy or a prefetch reads ahead of that, on its own thread. It may reach the end, and then seems no peek.
    """
    if "keras" not in sys.modules:
        return False
    # In Python 3.11, a collection within this call can deadlock.
    collects = gc.isenabled()
    gc.disable()
    tops = sys._current_frames()
    if collects:
        gc.enable()
    # This frame must not hold itself, or it would keep its callers' iterators alive.
    tops[threading.get_ident()] = sys._getframe(1)
    frames = (frame for top in tops.values() for frame, _ in traceback.walk_stack(top))
    return any(each.f_code.co_name.endswith("_symbolic_build") and _is_of_keras(each) for each in frames)


def is_asking() -> bool:
    """Whether Keras has called the caller.

    Told that a length is unknown, `fit` cuts each later epoch to that of the first. Told a bound, it runs each
    to its end.
    """
    return _is_of_keras(sys._getframe(2))


def refuse_empty_batches() -> None:
    """Given a batch of no rows, Keras fails, or makes NaN of a loss or of a BatchNormalization's weights.

    A shard cannot leave that batch out, since the others would wait for it. Only `predict` takes it well.
    """
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)) if _is_of_keras(frame))
    calls = (name for each in frames if (name := each.f_code.co_name) in ("fit", "evaluate", "predict"))
    if next(calls, "predict") != "predict":
        raise SchemaError(
            'With shard_by="batch", a shard may get no rows of an epoch\'s last batch, which would give Keras NaN. '
            'To train, pass remainder="carry" to dataset. To evaluate, leave shard_by out.'
        )
