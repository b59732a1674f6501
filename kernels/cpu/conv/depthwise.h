#ifndef DG_DEPTHWISE_H
#define DG_DEPTHWISE_H

#include "conv/conv_problem.h"

/* By ISA. Each gives 0, and does nothing, if the problem is not of its kind. */
extern int (*dg_depthwise_rows[DG_ISA_AVX512 + 1])(const conv_problem *p);

#endif
