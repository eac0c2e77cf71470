"""Solves a five-point problem on a grid with MUMPS, for a solution that is known."""

from mpi4py import MPI
from petsc4py import PETSc

side, comm = 30, MPI.COMM_WORLD
matrix = PETSc.Mat().createAIJ(side * side, nnz=(5, 5), comm=comm)
known, load = matrix.createVecs()
for row in range(*matrix.getOwnershipRange()):
    y, x = divmod(row, side)
    known[row] = 1 + (3 * x + 7 * y) % 11
    matrix[row, row] = 4.5
    for i, j in (x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1):
        if 0 <= i < side and 0 <= j < side:
            matrix[row, j * side + i] = -1
matrix.assemble()
known.assemble()
matrix.mult(known, load)

factors = PETSc.PC().create(comm)
factors.setOperators(matrix)
factors.setType("lu")
factors.setFactorSolverType("mumps")
found = known.duplicate()
factors.apply(load, found)
error, norm = (found - known).norm() / known.norm(), found.norm()
if comm.rank == 0:
    print(f"{found.size} unknowns on {comm.size} ranks, with an error below 1e-12: {error < 1e-12}")
    print(f"norm {norm:.9f}")
