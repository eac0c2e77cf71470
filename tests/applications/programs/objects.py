"""Python objects of unequal sizes, in point-to-point and collective calls."""

from boost import mpi

world = mpi.world
letter = chr(ord("a") + world.rank)
sending = world.isend((world.rank + 1) % world.size, 0, {"text": letter * 100_000})
got = world.recv(mpi.any_source, 0)["text"]
sending.wait()
half = world.split(world.rank % 2)
summary = (
    set(got),
    mpi.all_to_all(world, [letter * (to + 1) for to in range(world.size)]),
    mpi.scan(half, letter, lambda a, b: a + b),
    mpi.broadcast(world, [letter, 2.5], 3),
)
summaries = mpi.gather(world, summary, 0)
totals = [mpi.all_reduce(world, value, lambda a, b: a + b) for value in (letter, len(got))]
if world.rank == 0:
    print(*summaries, sep="\n")
    print(*totals)
