/* Winograd's method for 3 x 3 convolutions. */
#ifndef DG_WINOGRAD_H
#define DG_WINOGRAD_H

#include "conv/conv_problem.h"

/* The switch behind FLAGS_conv_winograd. */
void dg_allow_winograd(int allowed);

int dg_winograd_pays(const conv_problem *p);
conv_outcome dg_winograd(const conv_problem *p);

#endif
