/* The best sequence of tags under a linear-chain model. */
#include <stdatomic.h>

#include "simd/rows.h"

typedef struct {
    const dg_arg *args;
    atomic_int out_of_memory;
} viterbi_job;

#define T float
#define DTYPE DG_FLOAT32
#define NAME(name) name##_float32
#include "lattice/viterbi_float.h"

#define T double
#define DTYPE DG_FLOAT64
#define NAME(name) name##_float64
#include "lattice/viterbi_float.h"
