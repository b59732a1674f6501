/* Preloaded into mpiexec for a job on one machine. That of MPICH and that of Open MPI both listen on every
 * address, whatever their options say, so this turns the wildcard address into the loopback one. */
#include <Python.h>

#ifdef __linux__
#include <netinet/in.h>
#include <sys/syscall.h>

/* mpiexec holds no Python. */
#pragma weak PyModuleDef_Init

__attribute__((visibility("default"))) int bind_locally(int, const struct sockaddr *, socklen_t) __asm__("bind");

int bind_locally(int descriptor, const struct sockaddr *address, socklen_t size) {
    /* A rank takes this file out of the variable before its script runs, whose sockets are its own affair. */
    const char *preloads = getenv("LD_PRELOAD");
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    if (address && size >= sizeof v4 && preloads && strstr(preloads, "_loopback.")) {
        if (address->sa_family == AF_INET) {
            memcpy(&v4, address, size = sizeof v4);
            if (v4.sin_addr.s_addr == htonl(INADDR_ANY)) v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
            address = (const struct sockaddr *)&v4;
        } else if (address->sa_family == AF_INET6 && size >= sizeof v6) {
            memcpy(&v6, address, size = sizeof v6);
            if (IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr)) v6.sin6_addr = in6addr_loopback;
            address = (const struct sockaddr *)&v6;
        }
    }
    return (int)syscall(SYS_bind, descriptor, address, size);
}
#endif

/* An empty module, so that it is built, shipped and found as the others are. */
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "dygrad.distributed._loopback"};

PyMODINIT_FUNC PyInit__loopback(void) { return PyModuleDef_Init(&definition); }
