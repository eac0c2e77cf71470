// Decides how often a row's kernel runs, and prints its time. It makes no MPI call, so the
// programs in C, Fortran, Rust and Python all use this one.
//
//   for (repeats = harness_begin(row); repeats; repeats = harness_next(seconds, operations))
//       run the kernel `repeats` times
//   barrier
//   harness_end()
//
// Rank 0 prints `begin ROW`, and then `result ROW MICROSECONDS`. With BENCH_ROW_LIMIT=SECONDS, a
// row that takes longer ends the job.

// Each row is to take about `seconds`. The ranks must pass a barrier after this.
void harness_open(int rank, int ranks, double seconds);

// Gives the repeats of the first batch.
int harness_begin(const char *row);

// Takes the slowest rank's time for one of the last batch's operations, and their number. Gives
// the repeats of the next batch, or 0 if there is none. The repeats differ from batch to batch,
// and the kernels make their data from them, so no batch can pass on the last one's data.
int harness_next(double seconds, double operations);

// The median batch's time for one operation.
void harness_end(void);
