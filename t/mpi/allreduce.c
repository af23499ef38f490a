/* Every task prints the sum of all ranks, unless the arguments name another course:
 *
 *   neighbours    each task also prints how many share its node
 *   abort CODE    the last task aborts
 *   exit CODE     the last task exits while the others wait in the fence of MPI_Finalize
 *   die-in-fence  the last task dies of SIGALRM while it waits there for the first
 *   misuse        the last task makes an error that is fatal
 *   spawn         the tasks call MPI_Comm_spawn
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size, sum;
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    const char *course = argc > 1 ? argv[1] : "";
    int is_last = rank == size - 1;
    if (!strcmp(course, "neighbours")) {
        int neighbours;
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &other);
        MPI_Comm_size(other, &neighbours);
        printf("task %d is one of %d\n", rank, neighbours);
    } else if (!strcmp(course, "abort")) {
        if (is_last)
            MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
        pause(); /* A task that still talked to the last one could fail first, with a code of its own. */
    } else if (!strcmp(course, "exit")) {
        if (is_last)
            _exit(atoi(argv[2]));
    } else if (!strcmp(course, "die-in-fence")) {
        if (!is_last)
            pause();
        ualarm(200000, 0);
    } else if (!strcmp(course, "misuse")) {
        if (is_last)
            MPI_Send(&rank, 1, MPI_INT, size, 0, MPI_COMM_WORLD);
        pause();
    } else if (!strcmp(course, "spawn")) {
        MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    }
    printf("rank %d of %d: sum %d\n", rank, size, sum);
    MPI_Finalize();
    return 0;
}
