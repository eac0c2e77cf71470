# Behind a wrapper, a rank still tells Yama to admit the launcher's descendants, which single copy needs.
# The call is traced, because the kernel may have no Yama.
# @debian strace mpich openmpi-bin libpmix2
# @build tests/system/programs/ring.c
cat >wrapper <<'END'
#!/bin/sh
echo "$PPID" >"launcher.$$"
strace -f -e trace=prctl -o "calls.$$" "$@"
exit
END
chmod +x wrapper

admits_launcher() {
    rm -f launcher.* calls.*
    expect '^passed on 2 ranks' "$@" -n 2 ./wrapper "$TEST_RING"
    for file in launcher.*; do expect "PR_SET_PTRACER, $(<"$file")\b" cat "calls.${file#*.}"; done
}
admits_launcher mpirun
admits_launcher mpirun.mpich
admits_launcher mpirun.openmpi --allow-run-as-root --oversubscribe
