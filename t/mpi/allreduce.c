/* Every task prints the sum of all ranks. With an argument, the last task aborts with that code. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (argc > 1) {
        if (rank == size - 1)
            MPI_Abort(MPI_COMM_WORLD, atoi(argv[1]));
        pause(); /* A task that still talked to the last one could fail first, with a code of its own. */
    }
    printf("rank %d of %d: sum %d\n", rank, size, sum);
    MPI_Finalize();
    return 0;
}
