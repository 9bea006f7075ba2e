/* Runs a serial function over pieces of a range, on OpenMP or, without it, on POSIX threads. */
#ifndef RISKBOUND_THREADS_H
#define RISKBOUND_THREADS_H

#include <Python.h>

/* Does items [start, stop) of a job. Returns non-zero if it ran out of memory. */
typedef int (*range_kernel)(void *job, Py_ssize_t start, Py_ssize_t stop);

/* Several pieces to a thread, so that one on a busy core holds up little. */
#define PIECES_PER_THREAD 8

typedef struct {
    range_kernel kernel;
    void *job;
    Py_ssize_t start, stop, step;
} pieces;

static inline int run_piece(const pieces *work, Py_ssize_t first) {
    return work->kernel(work->job, first, work->stop - first < work->step ? work->stop : first + work->step);
}

/* LLVM's OpenMP runtime can hang in a forked child, so clang builds use POSIX threads. */
#if defined(_OPENMP) && (defined(_WIN32) || !defined(__clang__))
#include <omp.h>

static inline int runtime_thread_limit(void) { return omp_get_max_threads(); }

static inline int run_pieces(const pieces *work, int threads) {
    int piece, failed = 0, count = (int)((work->stop - work->start + work->step - 1) / work->step);
#pragma omp parallel for num_threads(threads) schedule(dynamic) reduction(| : failed)
    for (piece = 0; piece < count; piece++) failed |= run_piece(work, work->start + piece * work->step);
    return failed;
}

#else
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define MAX_THREADS 256

static inline int runtime_thread_limit(void) {
    const char *setting = getenv("OMP_NUM_THREADS");
    return setting && atoi(setting) > 0 ? atoi(setting) : MAX_THREADS;
}

typedef struct {
    const pieces *work;
    _Atomic Py_ssize_t next;
    _Atomic int failed;
} piece_queue;

static inline void *drain_pieces(void *shared) {
    piece_queue *queue = shared;
    Py_ssize_t first;
    while ((first = atomic_fetch_add(&queue->next, queue->work->step)) < queue->work->stop)
        atomic_fetch_or(&queue->failed, run_piece(queue->work, first));
    return NULL;
}

static inline int run_pieces(const pieces *work, int threads) {
    piece_queue queue = {work, work->start, 0};
    pthread_t helpers[MAX_THREADS];
    int started = 0;
    while (started < threads - 1 && started < MAX_THREADS &&
           !pthread_create(&helpers[started], NULL, drain_pieces, &queue))
        started++;
    drain_pieces(&queue);
    while (started) pthread_join(helpers[--started], NULL);
    return queue.failed;
}
#endif

static inline int run_range(range_kernel kernel, void *job, Py_ssize_t start, Py_ssize_t stop, int threads) {
    Py_ssize_t count = (Py_ssize_t)threads * PIECES_PER_THREAD;
    pieces work = {kernel, job, start, stop, (stop - start + count - 1) / count};
    return threads > 1 ? run_pieces(&work, threads) : kernel(job, start, stop);
}

#endif
