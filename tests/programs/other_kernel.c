/* A library to preload, which stands in for another kernel. A macro chooses which:
 *   FREEZES           Linux 6.17, where a perf timer that turns itself off ends everything
 *   NO_LOCKED_MEMORY  the user's share for perf is used up
 *   CPUSET            no thread may choose its CPU */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifdef FREEZES
int uname(struct utsname *system)
{
    int result = (int)syscall(SYS_uname, system);
    strcpy(system->release, "6.17.0-5-generic");
    return result;
}

int ioctl(int file, unsigned long request, void *argument)
{
    if (request == PERF_EVENT_IOC_REFRESH)
        _exit(99);
    return (int)syscall(SYS_ioctl, file, request, argument);
}
#endif

#ifdef NO_LOCKED_MEMORY
void *mmap64(void *address, size_t size, int protection, int flags, int file, off64_t offset)
{
    unsigned long long id;
    if (syscall(SYS_ioctl, file, PERF_EVENT_IOC_ID, &id) != 0)
        return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
    errno = EPERM;
    return MAP_FAILED;
}

void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    return mmap64(address, size, protection, flags, file, offset);
}
#endif

#ifdef CPUSET
int sched_setaffinity(pid_t thread, size_t size, const cpu_set_t *cpus)
{
    errno = EINVAL;
    return -1;
}
#endif
