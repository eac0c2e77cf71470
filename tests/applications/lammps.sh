# LAMMPS's melt example gives the thermodynamic output that it gives on Open MPI, digit for digit.
# @debian lammps lammps-examples
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
melt=(lmp -in /usr/share/lammps/examples/melt/in.melt -log none)
thermo() { sed -nE '/^ *Step /,/^Loop time/{s/^Loop time of [^ ]+//; p}' "$1"; }

on_weft 4 "${melt[@]}" >weft
on_open_mpi 4 "${melt[@]}" >theirs
expect '^ +250 ' thermo weft
expect 'on 4 procs for 250 steps with 4000 atoms' thermo weft
diff <(thermo theirs) <(thermo weft)
