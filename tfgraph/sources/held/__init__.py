"""Windows, and splits by strata or by order. They hold some columns of any source in memory, with pyarrow."""

# It says how to get pyarrow, if that is missing.
import tfgraph.sources.tables  # noqa: F401
