/* Memory for the state, in mappings of its own, apart from a heap that the program may have corrupted.
 * Mappings are reused and never given back. Use it under the lock. A failure is noted in the state. */
#ifndef MPIQUEUES_TRACKER_MEMORY_H
#define MPIQUEUES_TRACKER_MEMORY_H

#include "root.h"

/* Zeroed, or null. */
void *mqt_allocate(uint64_t count, size_t size);
/* `size` is the total that was asked for. Takes null. */
void mqt_release(void *block, size_t size);

/* A zeroed record that readers will find by scanning the pool, or null. It is the caller's to recycle. */
void *mqt_extend(enum mqt_pool pool, size_t size);
/* Calls `visit` on every record of a pool, in use or not. */
void mqt_scan(enum mqt_pool pool, size_t size, void (*visit)(void *record, void *context), void *context);

#endif
