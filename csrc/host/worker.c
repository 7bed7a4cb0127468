/* The process in which an MQS library runs, so that whatever it does wrong ends here. */
#include "io.h"
#include "walk.h"
#include "wire.h"
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define MAX_ADDRESS_SPACE ((rlim_t)3 << 30)

static size_t ask(const struct mq_request *request, void *answer)
{
    uint64_t size;
    if (!mq_write_all(MQ_WORKER_SOCKET, request, sizeof *request) ||
        !mq_read_all(MQ_WORKER_SOCKET, &size, sizeof size) ||
        !mq_read_all(MQ_WORKER_SOCKET, answer, (size_t)size))
        _exit(EXIT_FAILURE);
    return (size_t)size;
}

static size_t ask_by_name(uint32_t kind, const char *name, void *answer)
{
    struct mq_request request = {.kind = kind};
    (void)snprintf(request.name, sizeof request.name, "%s", name);
    return ask(&request, answer);
}

static bool remote_read(void *context, uint64_t address, size_t size, void *bytes)
{
    (void)context;
    return ask(&(struct mq_request){.kind = MQ_WIRE_READ, .size = (uint32_t)size, .address = address},
               bytes) != 0;
}

static bool remote_symbol(void *context, const char *name, uint64_t *address)
{
    (void)context;
    return ask_by_name(MQ_WIRE_SYMBOL, name, address) != 0;
}

static size_t remote_layout(void *context, const char *name, char *text)
{
    (void)context;
    return ask_by_name(MQ_WIRE_LAYOUT, name, text);
}

static void lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur > most)
        setrlimit(resource, &(struct rlimit){most, most});
}

/* Among gdb's descriptors is a writable one to the target's memory. */
static void close_inherited_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (file > MQ_WORKER_REPORT && file != dirfd(folder))
            close(file);
    }
    closedir(folder);
}

int main(void)
{
    static struct mq_plan plan;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_inherited_descriptors();
    lower_limit(RLIMIT_CORE, 0);
    lower_limit(RLIMIT_FSIZE, MQ_MAX_REPORT);
#ifndef MQ_SANITIZED /* The sanitizers reserve terabytes. */
    lower_limit(RLIMIT_AS, MAX_ADDRESS_SPACE);
#endif
    (void)setvbuf(stdout, NULL, _IONBF, 0);
    if (!mq_read_all(MQ_WORKER_SOCKET, &plan, sizeof plan))
        return EXIT_FAILURE;
    mqsx_question *questions = calloc(plan.question_count + 1, sizeof *questions);
    if (!questions || !mq_read_all(MQ_WORKER_SOCKET, questions, plan.question_count * sizeof *questions))
        _exit(EXIT_FAILURE);
    /* Any reply shows that the parent did not die before the prctl above. */
    ask(&(struct mq_request){.kind = MQ_WIRE_READ}, questions);
    mq_walk(&plan, questions, &(struct mq_target){NULL, remote_read, remote_symbol, remote_layout, NULL},
            &(struct mq_report){.file = MQ_WORKER_REPORT});
    _exit(EXIT_SUCCESS); /* No exit handler of the library's gets a chance to hang. */
}
