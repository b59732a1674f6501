/* Elementary functions on vf32 and vf64. The manual gives their errors.
 * A lane's result never depends on the other lanes, though the path taken may. */
#ifndef DG_VECTOR_MATH_H
#define DG_VECTOR_MATH_H

#include <float.h>

#include "simd/simd.h"

#define v_exp(x) BY_FLOAT(v_exp, x)(x)
#define v_exp_flushed(x) BY_FLOAT(v_exp_flushed, x)(x) /* for x below 87; 0 where it would be subnormal */
#define v_expm1(x) BY_FLOAT(v_expm1, x)(x)
#define v_log(x) BY_FLOAT(v_log, x)(x)
#define v_log1p(x) BY_FLOAT(v_log1p, x)(x)
#define v_tanh(x) BY_FLOAT(v_tanh, x)(x)
#define v_sigmoid(x) BY_FLOAT(v_sigmoid, x)(x)
#define v_erf(x) BY_FLOAT(v_erf, x)(x)
#define v_erfc(x) BY_FLOAT(v_erfc, x)(x)
#define v_sin(x) BY_FLOAT(v_sin, x)(x)
#define v_cos(x) BY_FLOAT(v_cos, x)(x)
#define v_normal_cdf(x) BY_FLOAT(v_normal_cdf, x)(x) /* erfc(-x / sqrt(2)) / 2, accurate in the tail */

/* Minimax polynomials from build_tools/fit_polynomials.py, highest power first. */
static const float exp_terms_f32[] = {0.00139465719f, 0.00836664066f, 0.0416662805f, 0.16666542f, 0.5f};
static const float log_terms_f32[] = {0.298715413f, 0.399775475f, 0.666667759f};
static const float sin_terms_f32[] = {-0.000194911365f, 0.00833198335f, -0.166666523f};
static const float cos_terms_f32[] = {2.44090897e-05f, -0.00138871104f, 0.0416666418f};
static const float tanh_terms_f32[] = {-0.0527257323f, 0.133311793f, -0.333333224f};
static const float erf_terms_f32[] = {
    7.88918624e-05f, -0.00080208556f, 0.00518953614f, -0.0268544443f, 0.112836003f, -0.37612626f,
    0.128379166f,
};
static const float pow_terms_f32[] = {0.000452939450f, 0.00223101606f, 0.0125000170f};
static const float tail_terms_f32[] = {
    0.00415338529f, 0.0408821367f, 0.183972061f, 0.439287275f, 0.500000000f,
};
static const float tail_divisor_terms_f32[] = {
    0.0104108816f, 0.102482431f, 0.471416444f, 1.20556021f, 1.67645955f, 1.00000000f,
};
static const double exp_terms_f64[] = {
    2.09243729185777e-09, 2.5109145331754655e-08, 2.755724295646182e-07, 2.755724391745704e-06,
    2.480158736035965e-05, 0.0001984126988639531, 0.0013888888888866926, 0.008333333333321534,
    0.0416666666666667, 0.16666666666666677, 0.5,
};
static const double log_terms_f64[] = {
    0.1479583138056097, 0.15314062135977016, 0.1818356388529585, 0.2222219858139592, 0.2857142874231009,
    0.39999999999415026, 0.6666666666666734,
};
static const double sin_terms_f64[] = {
    1.5883655382689814e-10, -2.5050530124528692e-08, 2.7557312231791657e-06, -0.00019841269825603456,
    0.008333333333317193, -0.1666666666666661,
};
static const double cos_terms_f64[] = {
    -1.1350658225340993e-11, 2.087554892209077e-09, -2.755731306813653e-07, 2.48015872850484e-05,
    -0.0013888888888867077, 0.04166666666666656,
};
static const double tanh_terms_f64[] = {
    0.0034446250587958863, -0.00885729181986618, 0.021869370219053337, -0.05396825277555239,
    0.13333333332780165, -0.33333333333332477,
};
static const double erf_terms_f64[] = {
    5.96070187715669e-11, -1.1374963925054588e-09, 1.4660330385686556e-08, -1.6350396395254864e-07,
    1.646100848630994e-06, -1.492559577218566e-05, 0.00012055331132932648, -0.0008548326981424244,
    0.005223977624828397, -0.02686617064507787, 0.11283791670954885, -0.3761263890318375, 0.1283791670955126,
};
static const double pow_terms_f64[] = {
    9.918896219819769e-07, 4.0520049754058654e-06, 1.8781594036184133e-05, 8.877833411843166e-05,
    0.0004340277796407107, 0.002232142857122466, 0.012500000000000065,
};
static const double tail_terms_f64[] = {
    4.693196060011002e-18, 1.2733961281268628e-06, 3.891428407821992e-05, 0.0005828462777581303,
    0.005555461692058209, 0.03695610812574579, 0.1777873931813751, 0.6204328886538575, 1.5265173555588956,
    2.439724851717128, 2.0,
};
static const double tail_divisor_terms_f64[] = {
    5.080115556158741e-07, 1.5524553190466914e-05, 0.00023353804864688498, 0.0022473575671605813,
    0.015205352832129038, 0.0752663151204902, 0.2756309249783589, 0.7381848087828704, 1.3896164325867995,
    1.6752920023711986, 1.0,
};

/* pi / 2 as a sum, and the argument up to which that reduces it accurately. Without FMA the parts
 * are short, so that their multiples are exact. */
#if VEC_HAS_FMA
static const float half_pi_f32[] = {0x1.921fb6p+0f, -0x1.777a5cp-25f, -0x1.ee59dap-50f};
static const double half_pi_f64[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
#define VM_TRIG_LIMIT VM_EITHER(0x1p18f, 0x1p30)
#else
static const float half_pi_f32[] = {0x1.922p+0f, -0x1.2aep-18f, -0x1.deap-31f, 0x1.184698p-44f};
static const double half_pi_f64[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                     0x1.b839a252049c1p-104};
#define VM_TRIG_LIMIT VM_EITHER(0x1p12f, 0x1p20)
#endif

#include "simd/vector_math_names.h"
#define VM_EITHER(single, double_) single
#include "simd/vector_math_template.h"
#undef VM_EITHER
#define VM_EITHER(single, double_) double_
#include "simd/vector_math_template.h"
#undef VM_EITHER
#include "simd/vector_math_names.h"

#endif
