"""Lets a driver outside the cluster's network reach the py4j server that it starts inside it.

    python3 relay_port.py NSENTER_COMMAND... -- SERVER_COMMAND...

The server prints its loopback port. This prints instead a port on the caller's loopback interface,
and relays each connection. The server still requires its token.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress


def copy_stream(source, target):
    with suppress(OSError):
        while chunk := source.recv(2**16):
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)


def relay_connections(listener, port):
    while True:
        sockets = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        for pair in sockets, sockets[::-1]:
            pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=copy_stream, args=pair, daemon=True).start()


def main():
    separator = sys.argv.index("--")
    prefix, command = sys.argv[1:separator], sys.argv[separator + 1 :]
    if not prefix[0].isdecimal():
        # A socket stays in the namespace in which it was created.
        listener = socket.create_server(("127.0.0.1", 0))
        listener.set_inheritable(True)
        arguments = [sys.executable, __file__, str(listener.fileno()), "--", *command]
        os.execvp(prefix[0], [*prefix, *arguments])
    listener = socket.socket(fileno=int(prefix[0]))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        port = int(server.stdout.readline())
        threading.Thread(target=relay_connections, args=(listener, port), daemon=True).start()
        print(listener.getsockname()[1], flush=True)
        for line in server.stdout:
            print(line, end="", flush=True)
    sys.exit(server.returncode)


main()
