/* softmax, log_softmax, logsumexp and cross-entropy with class labels. */
#include "norm/lines.h"

#define T float
#define DTYPE DG_FLOAT32
#define NAME(name) name##_float32
#include "norm/softmax_float.h"

#define T double
#define DTYPE DG_FLOAT64
#define NAME(name) name##_float64
#include "norm/softmax_float.h"
