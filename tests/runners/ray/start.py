"""`ray start`, without the two things in it that address the outside.

The head's API server starts even with the dashboard off, and asks the clouds' metadata addresses
where it is running even with usage reporting off. And a node that joins a cluster replaces a
loopback address with the one that leads to a public name server.
"""

from ray._private import ray_constants, services
from ray._private.node import Node
from ray.scripts.scripts import main

Node.start_api_server = lambda *_, **__: None
services.get_node_ip_address = lambda *_: "127.0.0.1"
ray_constants.ENABLE_RAY_CLUSTER = True  # Linux's default. Its children stay on loopback.
main()
