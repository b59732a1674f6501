/* Attention, a block of keys at a time, with an online softmax. */
#include "attention/attention.h"

#define T float
#define DTYPE DG_FLOAT32
#define NAME(name) name##_float32
#include "attention/attention_blocks.h"
#include "attention/attention_float.h"
#undef T
#undef DTYPE
#undef NAME

#define T double
#define DTYPE DG_FLOAT64
#define NAME(name) name##_float64
#include "attention/attention_blocks.h"
#include "attention/attention_float.h"
