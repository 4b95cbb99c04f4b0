"""Stands between lakeshift and a metastore on loopback, so that a test can act at one request."""

import contextlib
import re
import select
import socket
import socketserver
import threading

# The method of a Thrift call, or the operation of a call to Glue.
NAME = re.compile(rb"^\x80\x01\x00\x01.{4}(\w+)|AWSGlue\.(\w+)", re.DOTALL)
HANG_UP = b""


class Relay(socketserver.ThreadingTCPServer):
    """`before` and `after` get the name of each request. Bytes from one of them take the place of the answer."""

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.port, self.behind = self.server_address[1], (server.hostname, server.port)
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def reset(self):
        self.requests = []
        self.before = self.after = lambda name: None

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class Exchange(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError), socket.create_connection(self.server.behind) as behind:
            if reply := self.pass_on(behind):
                self.request.sendall(reply)
                # Closing with a part of the request unread would reset the connection.
                while self.request.recv(1 << 16):
                    pass

    def pass_on(self, behind):
        relay, unanswered = self.server, None
        while True:
            source = select.select([self.request, behind], [], [])[0][0]
            chunk, reply = source.recv(1 << 16), None
            if not chunk:
                return HANG_UP
            if source is self.request and (found := NAME.search(chunk)):
                unanswered = (found[1] or found[2]).decode()
                relay.requests.append(unanswered)
                reply = relay.before(unanswered)
            elif source is behind and unanswered:
                reply, unanswered = relay.after(unanswered), None
            if reply is not None:
                return reply
            (behind if source is self.request else self.request).sendall(chunk)
