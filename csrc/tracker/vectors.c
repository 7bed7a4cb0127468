#include "vectors.h"
#include "communicators.h"
#include "handles.h"

static int64_t size_of_half(const struct mqt_half *half, int ranks, size_t width)
{
    if (half->buffer == mqt_abi.in_place)
        return 0;
    if (!half->counts)
        return mqt_size_of(half->count, half->type);
    int64_t total = 0;
    for (int i = 0; i < ranks && total >= 0; i++) {
        int64_t count =
            width == sizeof(int) ? mqt_int_at(half->counts, i) : ((const int64_t *)half->counts)[i];
        mqt_word type = half->types && count > 0 ? mqt_handle_at(half->types, i) : half->type;
        total = mqt_add_sizes(total, mqt_size_of(count, type));
    }
    return total;
}

/* An argument that MPI ignores may hold anything, so it must not be read. */
static int64_t measure(const struct mqt_communicator *comm, enum mqt_pattern pattern, int root, size_t width,
                       const struct mqt_half halves[2])
{
    bool has_first = true, has_second = true;
    if (pattern == MQT_ROOTED && comm->remote_group) {
        has_first = root >= 0;
        has_second = root == mqt_abi.root;
    } else if (pattern == MQT_ROOTED) {
        has_second = root == comm->rank;
    }
    const struct mqt_group *own = mqt_pointer(comm->group);
    int ranks = pattern == MQT_OWN_GROUP ? own->size : comm->peer_count;
    int64_t first = has_first ? size_of_half(&halves[0], ranks, width) : 0;
    int64_t second = has_second ? size_of_half(&halves[1], ranks, width) : 0;
    if (first < 0 || second < 0)
        return MQT_NONE;
    return first > second ? first : second;
}

int64_t mqt_measure(mqt_word handle, enum mqt_pattern pattern, int root, size_t width,
                    const struct mqt_half halves[2])
{
    mqt_lock();
    const struct mqt_communicator *comm = mqt_find(MQT_COMM, handle);
    int64_t bytes = comm ? measure(comm, pattern, root, width, halves) : MQT_NONE;
    mqt_unlock();
    return bytes;
}
