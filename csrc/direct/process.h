/* A live process or a core: its memory, its modules and its threads. No Python runs behind `target`. */
#ifndef MPIQUEUES_PROCESS_H
#define MPIQUEUES_PROCESS_H

#include "../host/target.h"
#include "image.h"
#include "thread.h"

struct mq_module {
    struct mq_image *image;
    uint64_t bias; /* What was added to its link-time addresses. */
};

/* A stretch of memory that a core file holds, or would if it were not cut short. */
struct mq_segment {
    uint64_t address, offset, size;
};

struct mq_process {
    struct mq_target target;
    pid_t pid;                 /* 0 for a core. */
    struct mq_module *modules; /* The program first: it has the live copy of each variable that it uses. */
    size_t module_count;
    uint64_t images_key;  /* The sum of the images' keys, which processes with the same files share. */
    struct mq_image *mpi; /* Its types are searched first. May be null. */
    /* A core's threads, or a live process's with only the stack pointers of their latest samples. */
    struct mq_thread *threads;
    size_t thread_count;
    const struct mq_sample *sample; /* The live thread whose frames are being read, or null. */
    int core_file;
    struct mq_segment *segments; /* In order of address. */
    size_t segment_count;
};

/* Null without memory. The process frees its arrays and closes its core, but does not own the images. */
struct mq_process *mq_process_new(size_t module_count);
void mq_process_free(struct mq_process *process);

const struct mq_module *mq_process_module_at(const struct mq_process *process, uint64_t address);
/* The first module that exports a symbol, or else the first that has it privately. */
const struct mq_module *mq_process_find(const struct mq_process *process, const char *name,
                                        uint64_t *address);
bool mq_process_read(const struct mq_process *process, uint64_t address, size_t size, void *bytes);
/* Of a C string, as much as there is room for. It is empty if it cannot be read. */
void mq_process_read_text(const struct mq_process *process, uint64_t address, char *text, size_t room);
/* As `mq_process_read`, but with the top of the stack as it was in `sample`. */
bool mq_process_recall(const struct mq_process *process, uint64_t address, size_t size, void *bytes);

#endif
