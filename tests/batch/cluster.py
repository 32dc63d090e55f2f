"""Usage: cluster.py MACHINES COMMAND... Runs the command with `--ray`, on a cluster within this computer."""

import subprocess
import sys

import psutil
from ray._private.node import Node
from ray.cluster_utils import Cluster

assert list(psutil.net_if_addrs()) == ["lo"], "Ray listens on every interface."
# Two things in Ray probe cloud metadata addresses: a head's API server, even with usage statistics and the
# dashboard off, and a machine that finds a TPU. So there is neither.
assert hasattr(Node, "start_api_server")
Node.start_api_server = lambda *_, **__: None
MACHINE = {"num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 10**8}

cluster = Cluster(shutdown_at_exit=False, enable_token_auth=False)
quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
cluster.add_node(num_cpus=0, no_monitor=True, _system_config=quick_to_notice, **MACHINE)
for _ in range(int(sys.argv[1])):
    cluster.add_node(num_cpus=1, **MACHINE)
assert "dashboard" not in cluster.head_node.all_processes
sys.exit(subprocess.call([*sys.argv[2:], "--ray", cluster.address]))
