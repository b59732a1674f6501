/* softmax, log_softmax, logsumexp and cross-entropy. */
#include "norm/lines.h"

#define T float
#define DTYPE DG_FLOAT32
#define NAME(name) name##_float32
#include "norm/softmax_float.h"

#define T double
#define DTYPE DG_FLOAT64
#define NAME(name) name##_float64
#include "norm/softmax_float.h"

DG_WIDENED_KERNEL(softmax, "tci", "...")
DG_WIDENED_KERNEL(log_softmax, "tci", "...")
DG_WIDENED_KERNEL(logsumexp, "tci_", "w...")
DG_WIDENED_KERNEL(cross_entropy, "tcciii", "w.....")
DG_WIDENED_KERNEL(soft_cross_entropy, "tcci", "....")
