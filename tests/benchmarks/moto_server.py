"""One moto server on two loopback ports, the second of which delays every request. Prints both."""

import logging
import sys
import threading
import time

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


def main():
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
