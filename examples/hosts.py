"""Fit one Student t to data that two processes hold between them, and that neither sees whole.

Run: python examples/hosts.py
That starts both processes on this machine. Across hosts, run this on each, with the first host's
address: python examples/hosts.py ADDRESS:PORT NUM_HOSTS INDEX
"""

import socket
import subprocess
import sys

import jax
import numpy as np
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxdist as jd

ROWS_PER_HOST = 500_000


def work(address, num_hosts, index):
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(
        address,
        num_hosts,
        index,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    mesh = jax.make_mesh((jax.device_count(),), ("rows",))

    # A real host would read its own files here.
    own_rows = 1 + 2 * np.random.default_rng(index).standard_t(4, ROWS_PER_HOST)
    data = jax.make_array_from_process_local_data(
        NamedSharding(mesh, P("rows")), own_rows.astype(np.float32)
    )
    result = jd.fit(jd.StudentT, data, stderr=True)  # Every host makes the same call.
    if index == 0:
        print(f"{num_hosts} processes hold {len(data):,} draws of StudentT(4, 1, 2).\n{result}")


def start_two_here():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    hosts = [subprocess.Popen([sys.executable, __file__, address, "2", index]) for index in "01"]
    return max(abs(host.wait()) for host in hosts)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(start_two_here())
    work(sys.argv[1], *map(int, sys.argv[2:]))
