"""The smallest eigenvalues of a second difference, by shift and invert."""

from math import cos, isclose, pi

from petsc4py import PETSc
from slepc4py import SLEPc

size, wanted = 400, 4
matrix = PETSc.Mat().createAIJ(size, nnz=(3, 2))
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, size)):
        matrix[row, column] = 2 if column == row else -1
matrix.assemble()

solver = SLEPc.EPS().create()
solver.setOperators(matrix)
solver.setProblemType(SLEPc.EPS.ProblemType.HEP)
solver.setDimensions(wanted)
solver.setTarget(0)
solver.getST().setType("sinvert")
solver.solve()
values = [solver.getEigenvalue(k).real for k in range(wanted)]
theory = [2 - 2 * cos((k + 1) * pi / (size + 1)) for k in range(wanted)]
PETSc.Sys.Print(" ".join(f"{value:.7e}" for value in values))
PETSc.Sys.Print("as in theory:", all(isclose(a, b, rel_tol=1e-8) for a, b in zip(values, theory)))
