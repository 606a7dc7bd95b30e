"""Open ZeroMQ sockets with options that neither hang, leak nor deliver stale messages."""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Literal

import zmq

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.wire.address import Address, Claim, loops_folder
from rigloop_protocol.wire.keys import public_key, secret_key
from rigloop_protocol.wire.messages import MAX_MESSAGE_BYTES

PATIENCE = 5.0
"""Seconds of silence after which a node is taken for gone."""
HEARTBEAT = 0.1
QUIET = 0.13  # A node says hello after this. At 0.1, it would collide with each state at 10 Hz.
LINGER_MS = 500  # Long enough for last words; the default, for ever, hangs on a frozen peer.

# Plain integers: pyzmq's enums cost a microsecond each time that they are combined.
NOBLOCK, MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)
POLLIN, RCVMORE = int(zmq.POLLIN), int(zmq.RCVMORE)


class Socket(zmq.Socket[bytes]):
    """One that sends without pyzmq's wrapper in Python, which only adds options of draft types."""

    send = zmq.backend.Socket.send  # type: ignore[assignment]


def readable(socket: Socket) -> bool:
    return bool(zmq.zmq_poll([(socket, POLLIN)], 0))  # pyzmq's `get(EVENTS)` is slower.


@contextmanager
def bound(address: Address) -> Iterator[tuple[Socket, Socket, Callable[[], None]]]:
    """Yield a plant's control socket, its topics socket, and a call that restores deleted files."""
    with ExitStack() as stack:
        claim = stack.enter_context(closing(Claim(address)))
        context = stack.enter_context(zmq.Context())
        control, topics = (stack.enter_context(_new(context, k)) for k in (zmq.ROUTER, zmq.XPUB))
        control.router_mandatory = control.router_handover = topics.xpub_verbose = 1
        if address.keys is not None:
            # Without an authenticator, CURVE lets in anyone who knows the plant's public key.
            from zmq.auth.thread import ThreadAuthenticator

            public_key(address.keys, "node")
            for socket in (control, topics):
                socket.curve_secretkey = secret_key(address.keys, "plant")
                socket.curve_server = True
            authenticator = ThreadAuthenticator(context)
            authenticator.start()
            stack.callback(authenticator.stop)
            authenticator.configure_curve(location=address.keys)
        try:
            control.bind(address.endpoint("control", binding=True))
            topics.bind(address.endpoint("topics", binding=True))
        except zmq.ZMQError as error:
            raise InputError(
                f"cannot listen at {address}: {error.strerror}. Give another --address."
            ) from None
        sockets = {address.file("control"): control, address.file("topics"): topics}

        def restore() -> None:
            claim.renew()
            for path, socket in sockets.items():
                if address.is_local and not path.exists():
                    loops_folder()
                    socket.bind(f"ipc://{path}")

        yield control, topics, restore


class Connection:
    """A node's socket to a plant. Each receive waits for one heartbeat at most."""

    def __init__(
        self, address: Address, to: Literal["control", "topics"], name: bytes = b""
    ) -> None:
        self._endpoint = address.endpoint(to)
        self._context = zmq.Context()
        self.socket = socket = _new(self._context, zmq.DEALER if to == "control" else zmq.SUB)
        socket.reconnect_ivl = 10
        socket.rcvtimeo = round(QUIET * 1000)
        if to == "control":
            # Not IMMEDIATE, which discards a plant's last words when it hangs up. What is queued
            # for a plant that is down names its run and tick, and is ignored when it comes.
            socket.routing_id = name
        if address.keys is not None:
            socket.curve_serverkey = public_key(address.keys, "plant")
            socket.curve_publickey = public_key(address.keys, "node")
            socket.curve_secretkey = secret_key(address.keys, "node")
        socket.connect(self._endpoint)

    def renew(self) -> None:
        """Connect afresh. After an oversized frame, ZeroMQ leaves a connecting socket deaf."""
        try:
            self.socket.disconnect(self._endpoint)
        except zmq.ZMQError as error:
            if error.errno != errno.ENOENT:  # It has already dropped the connection.
                raise
        self.socket.connect(self._endpoint)

    def close(self) -> None:
        self.socket.close()
        self._context.term()


def _new(context: "zmq.Context[Any]", kind: int) -> Socket:
    socket: Socket = context.socket(kind, socket_class=Socket)
    socket.linger = LINGER_MS
    socket.maxmsgsize = MAX_MESSAGE_BYTES
    return socket
