"""Tables and text as a Source. It imports pyarrow, so it loads when first used, as does all else that needs that."""

import numpy as np

from tfgraph import releases
from tfgraph.errors import Error

try:
    import pyarrow  # noqa: F401
except ImportError as error:
    wanted = releases.PYARROW_FOR_NUMPY_1 if releases.release_of(np.__version__) < (2, 0) else "pyarrow"
    raise Error(
        f"Tables need pyarrow, which cannot be imported: {error}. Install it with: pip install '{wanted}'"
    ) from None
