"""Poisson's equation with quadratic elements, whose error falls with the cube of the cell's size."""

from mpi4py import MPI  # isort: skip

import dolfinx.fem.petsc
import ufl
from dolfinx import fem, mesh

comm = MPI.COMM_WORLD
# Debian has DOLFINx 0.5, from before two changes of its interface.
is_old = not hasattr(fem, "functionspace")


def error_with(side):
    square = mesh.create_unit_square(comm, side, side)
    space = (fem.FunctionSpace if is_old else fem.functionspace)(square, ("Lagrange", 2))
    x, y = ufl.SpatialCoordinate(square)
    exact = ufl.sin(ufl.pi * x) * ufl.sin(ufl.pi * y)
    square.topology.create_connectivity(1, 2)
    edge = fem.locate_dofs_topological(space, 1, mesh.exterior_facet_indices(square.topology))
    trial, test = ufl.TrialFunction(space), ufl.TestFunction(space)
    problem = dolfinx.fem.petsc.LinearProblem(
        ufl.inner(ufl.grad(trial), ufl.grad(test)) * ufl.dx,
        2 * ufl.pi**2 * exact * test * ufl.dx,
        bcs=[fem.dirichletbc(0.0, edge, space)],
        petsc_options={"ksp_type": "cg", "pc_type": "hypre", "ksp_rtol": 1e-13},
        **({} if is_old else {"petsc_options_prefix": "poisson_"}),
    )
    squared = fem.assemble_scalar(fem.form((problem.solve() - exact) ** 2 * ufl.dx))
    return square.topology.index_map(2).size_global, comm.allreduce(squared) ** 0.5


(_, coarse), (cells, fine) = error_with(12), error_with(24)
if comm.rank == 0:
    ratio = f"{coarse / fine:.1f}"
    print(f"{cells} cells on {comm.size} ranks; halving them divides the error by {ratio}")
    print(f"error {fine:.6e}")
