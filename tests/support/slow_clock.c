// With this library in LD_PRELOAD, a program's wall clock is an hour slow.
//
// libfaketime 0.9.10 cannot do this for Python 3.11: either time.sleep fails, or Event.wait hangs.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define HOUR 3600
#define REAL(name) ({ \
    static __typeof__(name) *real; \
    real ? real : (real = dlsym(RTLD_NEXT, #name)); \
})

int clock_gettime(clockid_t clock, struct timespec *now) {
    int status = REAL(clock_gettime)(clock, now);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) now->tv_sec -= HOUR;
    return status;
}

int gettimeofday(struct timeval *now, void *zone) {
    int status = REAL(gettimeofday)(now, zone);
    now->tv_sec -= HOUR;
    return status;
}

time_t time(time_t *result) {
    time_t now = REAL(time)(NULL) - HOUR;
    return result ? *result = now : now;
}

// Linux compares a deadline with the real clock. One on the monotonic clock is a much lower number.
static struct timespec on_real_clock(const struct timespec *deadline) {
    struct timespec real = *deadline;
    if (real.tv_sec > 1000000000L && real.tv_sec < 100000000000L) real.tv_sec += HOUR;
    return real;
}

int pthread_cond_timedwait(pthread_cond_t *on, pthread_mutex_t *mutex, const struct timespec *end) {
    struct timespec real_end = on_real_clock(end);
    return REAL(pthread_cond_timedwait)(on, mutex, &real_end);
}

int sem_timedwait(sem_t *semaphore, const struct timespec *end) {
    struct timespec real_end = on_real_clock(end);
    return REAL(sem_timedwait)(semaphore, &real_end);
}

// gRPC waits through this function.
long syscall(long number, ...) {
    long a[6];
    struct timespec real_end;
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) a[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_futex && a[1] & FUTEX_CLOCK_REALTIME && a[3]) {
        real_end = on_real_clock((struct timespec *)a[3]);
        a[3] = (long)&real_end;
    }
    return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
