/* Precedes every C file on GNU/Linux, so that a build on a new glibc loads on 2.28.
 *
 * The linker would bind each of these names to its newest version. The first versions are still there,
 * and lead to the same code. `make wheels` fails if a name that needs a newer glibc is missing here. */
#if defined __x86_64__
#define DG_FIRST_GLIBC "@GLIBC_2.2.5"
#elif defined __aarch64__
#define DG_FIRST_GLIBC "@GLIBC_2.17"
#endif

#ifdef DG_FIRST_GLIBC
#define DG_BIND_AS(name, old_name) __asm__(".symver " #name ", " #old_name DG_FIRST_GLIBC);
#define DG_BIND(name) DG_BIND_AS(name, name)

/* 2.29 to 2.38 dropped the error handling of System V from these. */
DG_BIND(exp) DG_BIND(exp2) DG_BIND(log) DG_BIND(log2) DG_BIND(pow)
DG_BIND(hypot) DG_BIND(hypotf) DG_BIND(fmod) DG_BIND(fmodf)

/* 2.32 and 2.34 moved these from libpthread to libc. */
DG_BIND(pthread_sigmask) DG_BIND(pthread_create) DG_BIND(pthread_attr_setstacksize)
DG_BIND(pthread_once) DG_BIND(pthread_key_create) DG_BIND(pthread_setspecific)

/* The headers of 2.38 rename these, to read binary literals. */
DG_BIND_AS(__isoc23_strtol, strtol) DG_BIND_AS(__isoc23_fscanf, fscanf)
#endif
