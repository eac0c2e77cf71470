# Quantum ESPRESSO's pw.x reaches the total energy of silicon that it reaches on Open MPI.
# @debian quantum-espresso quantum-espresso-data
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
cat >silicon.in <<'END'
&control pseudo_dir = '/usr/share/espresso/pseudo', disk_io = 'none' /
&system ibrav = 2, celldm(1) = 10.2, nat = 2, ntyp = 1, ecutwfc = 18, nbnd = 8 /
&electrons conv_thr = 1e-10 /
ATOMIC_SPECIES
Si 28.086 Si.pz-vbc.UPF
ATOMIC_POSITIONS alat
Si 0.00 0.00 0.00
Si 0.25 0.25 0.25
K_POINTS automatic
2 2 2 1 1 1
END

# Plane waves over all ranks with ScaLAPACK's eigensolver, and then two pools of k-points.
for layout in '-nk 1 -nd 4' '-nk 2'; do
    read -ra command <<<"pw.x $layout -in silicon.in"
    on_weft 4 "${command[@]}" >weft
    on_open_mpi 4 "${command[@]}" >theirs
    expect 'running on +4 processors' cat weft
    grep '^! *total energy' weft
    diff <(grep '^! *total energy' theirs) <(grep '^! *total energy' weft)
done
