"""Sends, probes, persistent requests, completion, exchanges and datatypes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from harness import (
    PEER,
    RANK,
    SIDE,
    WORLD,
    Kernels,
    Row,
    between_peers,
    buffers,
    pattern,
    require,
    verify,
)
from mpi4py import MPI

PARTS = 8
Receive = Callable[[np.ndarray, int], object]


def pingpong(receive: Receive, row: Row) -> None:
    out, into = buffers(row.size)

    def step(_: int) -> None:
        if SIDE == 1:
            receive(into, PEER)
        WORLD.Send(out, PEER)
        if SIDE == 0:
            receive(into, PEER)

    between_peers(row, out, into, step, 2)


def after_probe(into: np.ndarray, source: int) -> None:
    WORLD.Probe(source)
    WORLD.Recv(into, source)


def after_iprobe(into: np.ndarray, source: int) -> None:
    while not WORLD.Iprobe(source):
        pass
    WORLD.Recv(into, source)


def after_improbe(into: np.ndarray, source: int) -> None:
    while not (message := WORLD.Improbe(source)):
        pass
    message.Recv(into)


def in_mode(name: str, row: Row) -> None:
    out, into = buffers(row.size)
    call = getattr(WORLD, name.capitalize())
    send = (lambda *to: call(*to).Wait()) if name.startswith("i") else call
    posted = []

    def step(turn: int) -> None:
        if SIDE == 0:
            send(out, PEER)
        posted.pop().Wait()
        if turn + 1 < row.repeats:
            posted.append(WORLD.Irecv(into, PEER))
        if SIDE == 1:
            send(out, PEER)

    MPI.Attach_buffer(bytearray(8 * (row.size + MPI.BSEND_OVERHEAD)))
    for repeats in row:
        out[:] = pattern(row.size, repeats + RANK)
        posted.append(WORLD.Irecv(into, PEER))
        row.time(step, 2)
        verify(into, repeats + PEER)
    MPI.Detach_buffer()


def in_flight(window: int, row: Row) -> None:
    out, into = buffers(window * row.size)
    start, slots = (WORLD.Irecv, into) if SIDE else (WORLD.Isend, out)
    answer, parts = WORLD.Send if SIDE else WORLD.Recv, np.split(slots, window)

    def step(_: int) -> None:
        MPI.Request.Waitall([start(part, PEER, 0) for part in parts])
        answer(out[:0], PEER, 1)

    for repeats in row:
        out[:] = pattern(len(out), repeats)
        row.time(step, window)
        verify(slots, repeats)


def restarted(name: str, row: Row) -> None:
    out, into = buffers(row.size)
    requests = [getattr(WORLD, name)(out, PEER), WORLD.Recv_init(into, PEER)]
    if SIDE:
        requests.reverse()

    def step(_: int) -> None:
        for request in requests:
            request.Start()
            request.Wait()

    between_peers(row, out, into, step, 2)
    for request in requests:
        request.Free()


def in_parts(is_partitioned: bool, row: Row) -> None:
    out, into = buffers(PARTS * row.size)
    if is_partitioned:
        requests = [
            WORLD.Precv_init(into, PARTS, PEER, 0),
            WORLD.Psend_init(out, PARTS, PEER, 0),
        ]
    else:
        requests = [
            make(part, PEER, tag)
            for make, whole in ((WORLD.Recv_init, into), (WORLD.Send_init, out))
            for tag, part in enumerate(np.split(whole, PARTS))
        ]

    def step(_: int) -> None:
        MPI.Prequest.Startall(requests)
        for part in range(PARTS * is_partitioned):
            requests[1].Pready(part)
        MPI.Request.Waitall(requests)

    between_peers(row, out, into, step)
    for request in requests:
        request.Free()


def completed(complete: Callable[[list[MPI.Request]], int], row: Row) -> None:
    out, into = buffers(8 * row.size)
    sent, received = np.split(out, row.size), np.split(into, row.size)

    def step(_: int) -> None:
        requests = [WORLD.Irecv(word, PEER, tag) for tag, word in enumerate(received)]
        for tag, word in enumerate(sent):
            WORLD.Send(word, PEER, tag)
        done = 0
        while done < row.size:
            done += complete(requests)

    between_peers(row, out, into, step, row.size)


def exchange(swap: Callable[[np.ndarray, np.ndarray], object], row: Row) -> None:
    out, into = buffers(row.size)
    between_peers(row, out, into, lambda _: swap(out, into))


def with_requests(out: np.ndarray, into: np.ndarray) -> None:
    MPI.Request.Waitall([WORLD.Irecv(into, PEER), WORLD.Isend(out, PEER)])


def replace(row: Row) -> None:
    for repeats in row:
        data = pattern(row.size, repeats + RANK)
        row.time(lambda _, data=data: WORLD.Sendrecv_replace(data, PEER, 0, PEER))
        verify(data, repeats + (PEER if repeats % 2 else RANK))


def vector(length: int, stride: int, is_packed: bool, row: Row) -> None:
    count = -(-row.size // (8 * length))
    shape = MPI.DOUBLE.Create_vector(count, length, stride).Commit()
    out, into = np.zeros((2, count, stride), np.int64)
    packed = bytearray(shape.Pack_size(1, WORLD))
    # mpi4py takes the count from the buffer's length, which must be the type's extent.
    sent, received = (whole.ravel()[: shape.extent // 8] for whole in (out, into))

    def step(_: int) -> None:
        if is_packed:
            shape.Pack(sent, packed, 0, WORLD)
            shape.Unpack(packed, 0, received, WORLD)
        else:
            WORLD.Sendrecv([sent, shape], PEER, 0, [received, shape], PEER)

    for repeats in row:
        out.flat = np.arange(out.size) + repeats + RANK
        row.time(step)
        expected = out[:, :length] + (0 if is_packed else PEER - RANK)
        require((into[:, :length] == expected).all() and not into[:, length:].any())
    shape.Free()


MODES = ("ssend", "bsend", "rsend", "isend", "issend", "ibsend", "irsend")
KERNELS: Kernels = {name: partial(in_mode, name) for name in MODES} | {
    "pingpong": partial(pingpong, WORLD.Recv),
    "wildcard": partial(pingpong, lambda into, _: WORLD.Recv(into)),
    "rate": partial(in_flight, 64),
    "stream": partial(in_flight, 4),
    "probe": partial(pingpong, after_probe),
    "iprobe": partial(pingpong, after_iprobe),
    "mprobe": partial(pingpong, lambda into, source: WORLD.Mprobe(source).Recv(into)),
    "improbe": partial(pingpong, after_improbe),
    "send_init": partial(restarted, "Send_init"),
    "ssend_init": partial(restarted, "Ssend_init"),
    "startall": partial(in_parts, False),
    "pready": partial(in_parts, True),
    "waitall": partial(completed, lambda it: MPI.Request.Waitall(it) * len(it)),
    "waitany": partial(completed, lambda it: MPI.Request.Waitany(it) >= 0),
    "waitsome": partial(completed, lambda it: len(MPI.Request.Waitsome(it))),
    "testall": partial(completed, lambda it: MPI.Request.Testall(it) * len(it)),
    "testany": partial(completed, lambda it: MPI.Request.Testany(it)[1]),
    "testsome": partial(completed, lambda it: len(MPI.Request.Testsome(it))),
    "exchange": partial(exchange, with_requests),
    "sendrecv": partial(exchange, lambda a, b: WORLD.Sendrecv(a, PEER, 0, b, PEER)),
    "isendrecv": partial(
        exchange, lambda a, b: WORLD.Isendrecv(a, PEER, 0, b, PEER, 0).Wait()
    ),
    "sendrecv_replace": replace,
    "send_column": partial(vector, 1, 3, False),
    "send_blocks": partial(vector, 5, 8, False),
    "pack_column": partial(vector, 1, 3, True),
    "pack_blocks": partial(vector, 5, 8, True),
    "multiple_pingpong": partial(pingpong, WORLD.Recv),
    "multiple_rate": partial(in_flight, 64),
    "multiple_exchange": partial(exchange, with_requests),
}
