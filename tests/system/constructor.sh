# A library may start MPI and communicate in a constructor, while `dlopen` holds the loader's lock.
# @on shm tcp
# @timeout 30
mpicc -x c - -shared -fPIC -o libearly.so <<'END'
#include <mpi.h>
int sum = 1;
__attribute__((constructor)) static void start(void) {
    MPI_Init(0, 0);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}
int finish(void) { return MPI_Finalize() + sum; }
END
cc -x c - -o loader -ldl <<'END'
#include <dlfcn.h>
#include <stdio.h>
int main(void) {
    int (*finish)(void) = dlsym(dlopen("./libearly.so", RTLD_NOW), "finish");
    printf("the sum is %d\n", finish());
}
END
expect '^the sum is 3$' mpirun --oversubscribe -np 3 ./loader
