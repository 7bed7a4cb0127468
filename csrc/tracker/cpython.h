/* Read the calling thread's frames in CPython 3.9 to 3.14.
 *
 * mpi4py lets go of the interpreter's lock around MPI calls, so nothing here needs that lock, allocates or
 * writes to an object. A thread's frames stay as they are while it is inside a call, and they keep their code
 * objects alive. None of this is to be called under the tracker's lock. */
#ifndef MPIQUEUES_TRACKER_CPYTHON_H
#define MPIQUEUES_TRACKER_CPYTHON_H

#include "root.h"

enum { MQT_LONGEST_PYTHON_NAME = 1024 };

struct mqt_python_frame {
    uintptr_t code;  /* 0 if it is not a frame of Python code. */
    int64_t offset;  /* Of the current instruction, in bytes. */
    uintptr_t outer; /* The next frame to read, or 0. */
};

struct mqt_python_place {
    char file[MQT_LONGEST_PYTHON_NAME], function[MQT_LONGEST_PYTHON_NAME]; /* In UTF-8. */
    int32_t line;
    size_t table_size; /* How much of the code's line table leads up to that line. */
};

/* Whether the process has an interpreter that can be read. Call it before the others. */
bool mqt_has_python(void);

/* In the next two, `thread` is the caller's thread id. */
/* The innermost frame, or 0. */
uintptr_t mqt_innermost_python_frame(int thread);
bool mqt_read_python_frame(int thread, uintptr_t address, struct mqt_python_frame *frame);

/* For a frame that has code. False if its instruction has no line, or a name is too long. */
bool mqt_find_python_place(const struct mqt_python_frame *frame, struct mqt_python_place *place);
/* A checksum of all that the frame's place depends on. It tells apart code objects that have had one address.
 */
uint64_t mqt_python_checksum(const struct mqt_python_frame *frame, size_t table_size);

#endif
