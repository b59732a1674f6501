/* The thread pool.
 *
 * A job is cut into units, and each thread gets a run of them: the same run for the same job, so
 * data tends to stay in one core's cache from op to op. A thread takes from the front of its own run and
 * then from the back of the others'. So the caller waits only for units that are being computed, never
 * for a worker that is asleep or has no processor. */
#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "runtime/machine.h"

enum {
    UNITS_PER_THREAD = 32,
    WORKER_STACK_BYTES = 4 << 20,
    SPINS_PER_CLOCK_READ = 64,
    YIELD_AFTER_NS = 20000,  /* from here a waiting thread lets others have its processor */
    SLEEP_AFTER_NS = 400000, /* long enough to bridge the serial ops of a training step */
    WAKING_STREAK = 8,       /* this many mid-sized jobs repay waking a worker, */
    STREAK_GAP_NS = 100000,  /* if each follows the last this soon */
    JOBS_PER_TIMING = 8,
    FAR_NS = 110,            /* a call takes about 20 ns through a shared cache, and 200 between chiplets */
    SLOW_CALL = 4,           /* the evidence that one gives; a quick call takes 1 away */
    FAR_EVIDENCE = 10,
    FAR_FOR_NS = 30000000,   /* after which the system may have moved a thread */
};

#define OWN_CACHE_LINE _Alignas(128)

/* The caller is member 0. */
typedef struct {
    OWN_CACHE_LINE _Atomic uint32_t run; /* unclaimed units: the first << 16 | the end */
    _Atomic uint32_t calls;              /* goes up for a worker at each job, for the caller at each end */
    _Atomic int asleep;
    pthread_mutex_t mutex;
    pthread_cond_t alarm;
} member;

_Static_assert(DG_MAX_THREADS * UNITS_PER_THREAD < 1 << 16, "a run holds two 16-bit units");

static member members[DG_MAX_THREADS];

/* Plain fields may be read only by a thread that has claimed units and not yet reported them. */
static struct {
    OWN_CACHE_LINE dg_task task;
    void *context;
    int64_t count, unit;
    _Atomic int threads, unfinished;
} job;

static struct {
    OWN_CACHE_LINE atomic_flag busy; /* guards the next four */
    int started;                     /* members that exist */
    int refused;                     /* the thread count at which the system last refused a thread */
    unsigned jobs, evidence;
    _Atomic int64_t far_until;       /* a time, or 0 */
    _Atomic int wanted;              /* 0 until the default is worked out */
} pool = {.busy = ATOMIC_FLAG_INIT};

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static int spin_until_called(member *self, uint32_t seen) {
    for (int64_t start = 0;;) {
        for (int spin = 0; spin < SPINS_PER_CLOCK_READ; spin++) {
            if (self->calls != seen) return 1;
            relax();
        }
        int64_t now = now_ns();
        if (!start) start = now;
        if (now - start > SLEEP_AFTER_NS) return 0;
        if (now - start > YIELD_AFTER_NS) sched_yield();
    }
}

/* No wake-up is lost: this side sets `asleep` and then reads `calls`, the other does the reverse. */
static void sleep_until_called(member *self, uint32_t seen) {
    pthread_mutex_lock(&self->mutex);
    for (self->asleep = 1; self->calls == seen; self->asleep = 1)
        pthread_cond_wait(&self->alarm, &self->mutex);
    self->asleep = 0;
    pthread_mutex_unlock(&self->mutex);
}

static void wake(member *sleeper) {
    if (!sleeper->asleep || !atomic_exchange(&sleeper->asleep, 0)) return;
    pthread_mutex_lock(&sleeper->mutex);
    pthread_mutex_unlock(&sleeper->mutex);
    pthread_cond_signal(&sleeper->alarm);
}

/* Claims half of what is left of a run, again and again, and returns how many units it computed. */
static int drain(member *owner, int from_front) {
    int done = 0;
    for (uint32_t run = owner->run;;) {
        uint32_t first = run >> 16, end = run & 0xffff, units = (end - first + 1) / 2;
        if (!units) return done;
        if (!atomic_compare_exchange_weak(&owner->run, &run, from_front ? run + (units << 16) : run - units))
            continue;
        int64_t begin = (from_front ? first : end - units) * job.unit, stop = begin + units * job.unit;
        job.task(job.context, begin, stop < job.count ? stop : job.count);
        done += (int)units;
        run = owner->run;
    }
}

/* Returns whether this thread finished the job. */
static int take_part(int index) {
    int threads = job.threads;
    /* Waking is a system call, so it spreads as a tree. */
    for (int child = 2 * index + 1; child <= 2 * index + 2 && child < threads; child++) wake(&members[child]);
    int done = drain(&members[index], 1);
    for (int step = 1; step < threads; step++) done += drain(&members[(index + step) % threads], 0);
    return done && atomic_fetch_sub(&job.unfinished, done) == done;
}

static void *work(void *argument) {
    member *self = argument;
    for (uint32_t seen = 0;;) {
        if (!spin_until_called(self, seen)) {
            dg_trim_scratch();
            sleep_until_called(self, seen);
        }
        seen = self->calls;
        if (take_part((int)(self - members))) {
            members[0].calls++;
            wake(&members[0]);
        }
    }
    return NULL;
}

/* Only the forking thread lives on in the child, and it is not inside a job. */
static void forget_workers(void) {
    memset(members, 0, sizeof *members * (size_t)pool.started);
    pool.started = pool.refused = 0;
    atomic_flag_clear(&pool.busy);
}

__attribute__((constructor)) static void survive_fork(void) { pthread_atfork(NULL, NULL, forget_workers); }

static int start_worker(member *worker) {
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t blocked, previous;
    if (pthread_attr_init(&attributes) != 0) return 0;
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    /* Signals such as Ctrl-C must reach Python's threads. Faults stay open, for faulthandler. */
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGFPE);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int started = pthread_create(&thread, &attributes, work, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

/* Returns how many of `threads` members exist. After a refusal, only a new thread count tries again. */
static int start_members(int threads, int wanted) {
    while (pool.started < threads && pool.refused != wanted) {
        member *next = &members[pool.started];
        pthread_mutex_init(&next->mutex, NULL);
        pthread_cond_init(&next->alarm, NULL);
        if (pool.started == 0 || start_worker(next)) pool.started++;
        else pool.refused = wanted;
    }
    return pool.started < threads ? pool.started : threads;
}

/* Calls a worker that is awake. The write waits for the worker's cache line, which tells how far off it is. */
static void call_timed(member *worker, uint32_t run) {
    atomic_thread_fence(memory_order_seq_cst); /* Earlier writes must not count. */
    const int64_t first = now_ns(), start = now_ns();
    atomic_store_explicit(&worker->run, run, memory_order_release);
    worker->calls++;
    const int64_t end = now_ns(), taken = end - start - (start - first);
    if (taken > FAR_NS) pool.evidence += SLOW_CALL;
    else if (pool.evidence) pool.evidence--;
    if (pool.evidence < FAR_EVIDENCE) return;
    pool.evidence = 0;
    pool.far_until = end + FAR_FOR_NS;
}

int dg_workers_are_far(void) {
    if (pool.far_until && now_ns() > pool.far_until) pool.far_until = 0;
    return pool.far_until != 0;
}

void dg_parallel_for(int64_t count, int64_t grain, dg_task task, void *context) {
    if (count <= 0) return;
    if (grain < 1) grain = 1;
    int wanted = count > grain ? dg_num_threads() : 1;
    if (wanted == 1 || atomic_flag_test_and_set(&pool.busy)) {
        task(context, 0, count);
        return;
    }
    int64_t grains = (count - 1) / grain + 1;
    int threads = start_members(grains < wanted ? (int)grains : wanted, wanted);
    int64_t unit = ((grains - 1) / (threads * UNITS_PER_THREAD) + 1) * grain;
    int units = (int)((count - 1) / unit + 1);
    uint32_t seen = members[0].calls;

    job.task = task;
    job.context = context;
    job.count = count;
    job.unit = unit;
    atomic_store_explicit(&job.threads, threads, memory_order_relaxed);
    atomic_store_explicit(&job.unfinished, units, memory_order_relaxed);
    /* Backwards, so that a worker is called before the one that wakes it. The caller starts first, and so
     * gets the odd unit. */
    for (int index = threads - 1; index >= 0; index--) {
        uint32_t first = (uint32_t)((units * index + threads - 1) / threads);
        uint32_t end = (uint32_t)((units * (index + 1) + threads - 1) / threads);
        if (index == 1 && (pool.evidence || ++pool.jobs % JOBS_PER_TIMING == 0) && !members[1].asleep) {
            call_timed(&members[1], first << 16 | end);
            continue;
        }
        atomic_store_explicit(&members[index].run, first << 16 | end, memory_order_release);
        if (index) members[index].calls++;
    }
    if (!take_part(0) && !spin_until_called(&members[0], seen)) sleep_until_called(&members[0], seen);
    atomic_flag_clear_explicit(&pool.busy, memory_order_release);
}

int dg_has_ready_worker(void) {
    static _Thread_local int64_t last_ns, streak;
    if (dg_num_threads() == 1 || dg_workers_are_far()) return 0;
    if (members[1].calls && !members[1].asleep) return 1;
    const int64_t now = now_ns();
    streak = now - last_ns < STREAK_GAP_NS && streak < WAKING_STREAK ? streak + 1 : 0;
    last_ns = now;
    return streak == WAKING_STREAK;
}

static int default_threads(void) {
    const char *text = getenv("OMP_NUM_THREADS");
    char *rest = NULL;
    long count = text ? strtol(text, &rest, 10) : 0;
    /* A list gives the counts for nested levels, and the first is the outermost. */
    if (count < 1 || !strchr(", \t", *rest)) count = dg_available_cpus();
    return count < DG_MAX_THREADS ? (int)count : DG_MAX_THREADS;
}

static _Thread_local int own_threads;

int dg_swap_own_threads(int count) {
    int last = own_threads;
    own_threads = count < DG_MAX_THREADS ? count : DG_MAX_THREADS;
    return last;
}

int dg_num_threads(void) {
    if (own_threads > 0) return own_threads;
    int unset = 0;
    if (!pool.wanted) atomic_compare_exchange_strong(&pool.wanted, &unset, default_threads());
    return pool.wanted;
}

void dg_set_num_threads(int count) {
    pool.wanted = count < 1 ? default_threads() : count < DG_MAX_THREADS ? count : DG_MAX_THREADS;
}
