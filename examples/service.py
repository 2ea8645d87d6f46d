"""Reads and parses on two tf.data service workers, which cannot import tfgraph.

The servers listen on all interfaces and have no authentication, so run this in a loopback-only namespace:

    unshare -rn sh -c 'ip link set lo up && python examples/service.py'
"""

import subprocess
import sys
import tempfile
from contextlib import contextmanager

import tensorflow as tf

import tfgraph as tg

WORKER = """
import sys
sys.modules["tfgraph"] = None
import tensorflow as tf

service = tf.data.experimental.service
worker = service.WorkerServer(service.WorkerConfig(sys.argv[1], port=int(sys.argv[2])))
print("ready", flush=True)
worker.join()
"""


def start_worker(address, port):
    command = [sys.executable, "-c", WORKER, address.removeprefix("grpc://"), str(port)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


@contextmanager
def local_service():
    """Gives the dispatcher's address, and two worker processes by their ports."""
    if _has_routes():
        sys.exit(__doc__)
    dispatcher = tf.data.experimental.service.DispatchServer()
    workers = {port: start_worker(dispatcher.target, port) for port in (5051, 5052)}
    try:
        for worker in workers.values():
            worker.stdout.readline()
        yield dispatcher.target, workers
    finally:
        for worker in workers.values():
            worker.kill()


def _has_routes():
    with open("/proc/net/route") as routes:
        return len(routes.readlines()) > 1


def main():
    with local_service() as (address, _), tempfile.TemporaryDirectory() as folder:
        for part in range(4):
            with tf.io.TFRecordWriter(f"{folder}/part-{part}") as writer:
                for length in range(1, 251):
                    example = tf.train.Example()
                    example.features.feature["x"].int64_list.value.extend(range(length))
                    writer.write(example.SerializeToString())
        source = tg.read(folder)
        prep = tg.Pipeline(tg.Truncate("x", 64), tg.Pad("x")).compile(source.schema)
        batches = prep.dataset(source, batch_size=100, shuffle=500, service=address)
        print(sum(len(batch["x"]) for batch in batches), "records came from the workers")


if __name__ == "__main__":
    main()
