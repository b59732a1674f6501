/* Training only. The gradients of softmax, log_softmax, logsumexp and cross-entropy. */
#include "norm/lines.h"

#define T float
#define DTYPE DG_FLOAT32
#define NAME(name) name##_float32
#include "norm/softmax_float_grad.h"

#define T double
#define DTYPE DG_FLOAT64
#define NAME(name) name##_float64
#include "norm/softmax_float_grad.h"

DG_WIDENED_KERNEL(softmax_grad, "tcci", "....")
DG_WIDENED_KERNEL(log_softmax_grad, "tcci", "....")
DG_WIDENED_KERNEL(logsumexp_grad, "tcci", ".r..")
DG_WIDENED_KERNEL(cross_entropy_grad, "tccciii", ".r.....")
DG_WIDENED_KERNEL(soft_cross_entropy_grad, "tccci", ".....")
