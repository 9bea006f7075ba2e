/* Compiles a function once for each width of vector. The loader picks the widest that the processor has.
 *
 * The source fixes the order of every sum, so all versions give the same bits. Other platforms get one version.
 */
#ifndef RISKBOUND_VECTORISED_H
#define RISKBOUND_VECTORISED_H

#include <Python.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

/* Asks for memory that will soon be read. Any address will do, since it never faults. */
#ifdef __GNUC__
#define PREFETCH(address, offset) __builtin_prefetch((const void *)((uintptr_t)(address) + (offset)))
#else
#define PREFETCH(address, offset) ((void)0)
#endif

#endif
