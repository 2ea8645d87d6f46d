"""tfgraph's own CPU ops. They make `dataset` faster, and change nothing else. Their C++ is in `src`."""
