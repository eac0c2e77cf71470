// A C++ program that uses MPI's C interface and the C++ standard library.
#include <mpi.h>

#include <iostream>
#include <numeric>
#include <string>
#include <vector>

int main(int argc, char **argv) {
    int rank, size, length;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    std::vector<int> ranks(size);
    MPI_Allgather(&rank, 1, MPI_INT, ranks.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
    MPI_Get_library_version(&version[0], &length);
    if (rank == 0)
        std::cout << "sum " << std::accumulate(ranks.begin(), ranks.end(), 0) << " from "
                  << version.substr(0, length) << std::endl;
    MPI_Finalize();
}
