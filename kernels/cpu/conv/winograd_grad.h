/* Winograd's method for the gradient of a 3 x 3 weight. */
#ifndef DG_WINOGRAD_GRAD_H
#define DG_WINOGRAD_GRAD_H

#include "conv/conv_problem.h"

conv_outcome dg_winograd_weight_grad(const conv_problem *p);

#endif
