/* An extension module whose code lies in libdygrad. Python finds this file, which passes the call on. */
void *DG_INIT_IN_LIBRARY(void);

__attribute__((visibility("default"))) void *DG_INIT(void) { return DG_INIT_IN_LIBRARY(); }
