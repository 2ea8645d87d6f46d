"""A program and a source as a tf.data.Dataset: batching, the cache, the service and the device."""
