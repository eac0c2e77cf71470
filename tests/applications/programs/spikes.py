"""A ring of Hodgkin-Huxley cells, each of which excites the next."""

from mpi4py import MPI  # isort: skip

from neuron import h

cells, context, kept = 8, h.ParallelContext(), []
times, sources = h.Vector(), h.Vector()
for cell in range(context.id(), cells, context.nhost()):
    soma = h.Section(name=f"soma{cell}")
    soma.L = soma.diam = 20
    soma.insert("hh")
    synapse = h.ExpSyn(soma(0.5))
    context.set_gid2node(cell, context.id())
    context.cell(cell, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    context.spike_record(cell, times, sources)
    kept.append((cell, soma, synapse))
links = [context.gid_connect((cell - 1) % cells, synapse) for cell, _, synapse in kept]
for link in links:
    link.weight[0], link.delay = 0.02, 3
if context.id() == 0:
    clamp = h.IClamp(kept[0][1](0.5))
    clamp.delay, clamp.dur, clamp.amp = 1, 1, 0.5

context.set_maxstep(10)
h.finitialize(-65)
context.psolve(100)
spikes = sorted(spike for part in context.py_allgather(list(zip(times, sources))) for spike in part)
if context.id() == 0:
    print(" ".join(f"{int(cell)}:{time:.3f}" for time, cell in spikes))
    print(f"{len({cell for _, cell in spikes})} cells fired on {context.nhost()} ranks")
MPI.COMM_WORLD.Barrier()
