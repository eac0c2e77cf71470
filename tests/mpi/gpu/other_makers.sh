# A buffer on an AMD or Intel GPU ends the job with a message. Host memory beside it is taken.
programs=$TEST_ROOT/tests/system/programs
for library in libhsa-runtime64.so.1 libze_loader.so.1; do
    cc -shared -fPIC -Wl,-soname,$library -o $library "$programs/rocm_runtime.c"
done
mpicc -o program "$programs/foreign_buffer.c" -ldl
export WEFT_GPU=on
run() { mpirun -np 1 ./program "$PWD/$1" "$2"; }

refused 'is ROCm device memory' run libhsa-runtime64.so.1 device
refused 'is Level Zero device memory' run libze_loader.so.1 upper
expect '^passed on' run libhsa-runtime64.so.1 pinned
expect '^passed on' run libze_loader.so.1 device
WEFT_GPU=off expect '^passed on' run libhsa-runtime64.so.1 device
