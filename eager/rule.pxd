cdef enum:
    MAX_CAPTURES = 24
    MAX_FORMULAS = 12

cdef enum Source:
    INPUT
    OUTPUT
    ATTRIBUTE
    NEEDS

cdef enum Aspect:
    VALUE
    SHAPE
    RANK
    DTYPE
    DEVICE

cdef struct Capture:
    Source source
    Aspect aspect
    int position
    unsigned users  # a bit for each formula that takes it

cdef struct Signature:
    int count
    unsigned char captures[MAX_CAPTURES]


cdef class Rule:
    cdef readonly object op
    cdef readonly tuple formulas  # one for each input, or a single joint one
    cdef readonly bint joint, takes_complex
    cdef public Rule for_twins  # used in its place when both inputs are one real tensor
    cdef list capture_names
    cdef unsigned constants, missing, unchanged  # bits of inputs
    cdef int capture_count
    cdef Capture captures[MAX_CAPTURES]
    cdef Signature signatures[MAX_FORMULAS]

    cdef int add_formula(self, int position, object formula) except -1
    cdef int capture(self, str name) except -1
