/* Training only. The gradients of softmax, log_softmax, logsumexp and cross-entropy with class labels. */
#include "lines.h"

#define T float
#define DTYPE DG_FLOAT32
#define NAME(name) name##_float32
#include "softmax_float_grad.h"

#define T double
#define DTYPE DG_FLOAT64
#define NAME(name) name##_float64
#include "softmax_float_grad.h"
