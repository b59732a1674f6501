# Its functions take C pointers, and are reached by cimport alone.
