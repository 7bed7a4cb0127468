/* A thread's Python frames, their variables, and the exception that it is dealing with. */
#ifndef MPIQUEUES_PYTHON_FRAMES_H
#define MPIQUEUES_PYTHON_FRAMES_H

#include "python_objects.h"
#include "variables.h"

struct mq_python_place {
    struct mq_value function, file;
    int line;
    uint64_t frame;
};

/* The interpreter's state for a thread, or 0. Before Python 3.11, only that of the main thread is found. */
uint64_t mq_python_thread(const struct mq_python *python, pid_t thread, bool is_main);
/* Steps to the innermost frame if `place->frame` is 0, and else to its caller. Lines are left out. */
bool mq_python_next_frame(const struct mq_python *python, uint64_t thread, struct mq_python_place *place);

/* Where a frame is. It is quick to read, and is named later. */
struct mq_python_position {
    uint64_t code, instruction;
};

/* Of a thread's frames, innermost first. Returns how many it wrote. Any thread may call it. */
size_t mq_python_positions(const struct mq_python *python, uint64_t thread,
                           struct mq_python_position *positions, size_t most);
/* The function, file and line. False for a frame that has no code. */
bool mq_python_place_of(const struct mq_python *python, struct mq_python_position position,
                        struct mq_python_place *place);

/* The name is a local, or else a global of the frame's module. */
void mq_python_read_variable(const struct mq_python *python, uint64_t frame, const struct mq_path *path,
                             struct mq_value *value);
void mq_python_each_local(const struct mq_python *python, uint64_t frame, mq_local_visitor *visit,
                          void *context);

/* The exception that the thread is handling, or else the one that ended the script; or 0. */
uint64_t mq_python_exception(const struct mq_python *python, uint64_t thread);
/* Steps through its traceback, from the outermost frame on. `place->frame` starts at 0. */
bool mq_python_next_raiser(const struct mq_python *python, uint64_t exception, struct mq_python_place *place);

#endif
