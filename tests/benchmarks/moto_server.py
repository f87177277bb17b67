"""One moto server on two loopback ports, the second of which delays every request. Prints both."""

import logging
import sys
import threading
import time

from moto.ec2.exceptions import InvalidNetworkAttachmentIdError
from moto.ec2.models.elastic_network_interfaces import NetworkInterfaceBackend
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


def end_attachments_with_instances():
    """AWS does, and OpenTofu's destroy relies on it. Moto keeps them and refuses to detach."""
    original = NetworkInterfaceBackend.detach_network_interface

    def detach(backend, attachment_id):
        holders = [e.instance for e in backend.enis.values() if e.attachment_id == attachment_id]
        if any(holder and holder._state.name == "terminated" for holder in holders):
            raise InvalidNetworkAttachmentIdError(attachment_id)
        original(backend, attachment_id)

    NetworkInterfaceBackend.detach_network_interface = detach


def main():
    end_attachments_with_instances()
    moto, delay = DomainDispatcherApplication(create_backend_app), float(sys.argv[1])

    def delayed(environ, start_response):
        time.sleep(delay)
        return moto(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    servers = [make_server("127.0.0.1", 0, app, threaded=True) for app in (moto, delayed)]
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print(*(server.port for server in servers), flush=True)
    sys.stdin.read()  # until the benchmark ends, however it does


if __name__ == "__main__":
    main()
