"""The features of a batch as tensors, and the verbs that work on any layout."""
