/* Convolution, for the kernels that build on it. */
#ifndef DG_CONV_H
#define DG_CONV_H

#include "conv/conv_problem.h"

/* Runs a problem from dg_conv_problem by the best method. */
dg_status dg_convolve(const conv_problem *p);

#endif
