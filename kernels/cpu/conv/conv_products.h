/* Three ways to run a convolution as matrix products, each with the test for when it is the faster. */
#ifndef DG_CONV_PRODUCTS_H
#define DG_CONV_PRODUCTS_H

#include "conv/conv_problem.h"

int dg_suits_matmul(const conv_problem *p);
dg_status dg_multiply_images(const conv_problem *p);
int dg_sharing_pays(const conv_problem *p);
dg_status dg_share_out(const conv_problem *p);
int dg_suits_patches(const conv_problem *p);
dg_status dg_multiply_patches(const conv_problem *p);

#endif
