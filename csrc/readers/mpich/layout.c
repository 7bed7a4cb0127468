#include "layout.h"
#include "groups.h"

void mpich_lay_out_communicators(struct mpich *mpich, int mutex_size)
{
    static const struct mpich_comm_layout until_4_3 = {
        .context_size = 2,
        .send_context = 64,
        .receive_context = 66,
        .remote_size = 68,
        .rank = 72,
        .local_size = 88,
        .kind = 112,
        .name = 116,
    };
    static const struct mpich_comm_layout from_5_0 = {
        .context_size = 4,
        .send_context = 12,
        .receive_context = 16,
        .rank = 20,
        .local_size = 24,
        .local_map = 32,
        .kind = 40,
        .remote_size = 180,
        .remote_map = 184,
        .name = 200,
    };
    struct mpich_comm_layout *comm = &mpich->comm;
    *comm = mpich->series >= MPICH_5_0 ? from_5_0 : until_4_3;

    /* Those are x86-64's offsets. The members that follow the mutex move with its size. */
    int shift = mutex_size - MPICH_USUAL_MUTEX;
    comm->remote_size += shift;
    comm->name += shift;
    if (mpich->series >= MPICH_5_0) {
        comm->remote_map += shift;
        return;
    }
    comm->send_context += shift;
    comm->receive_context += shift;
    comm->rank += shift;
    comm->local_size += shift;
    comm->kind += shift;
}

/* ch4's members depend on whether it was built with shared memory. They must add up to the request's size. */
static bool lay_out_ch4_request(struct mpich *mpich, int start, bool has_shared_memory)
{
    struct mpich_request_layout *request = &mpich->request;
    int offset = start;
    request->is_local = request->partner = request->type = 0;
    if (mpich->series >= MPICH_4_1)
        offset += 8;
    if (has_shared_memory) {
        request->is_local = offset;
        request->partner = offset + 8;
        offset += 16;
    }
    if (mpich->series >= MPICH_4_1) {
        request->type = offset;
        offset += 8;
    }
    request->device = offset;

    /* The largest member of the union is an active message: the netmod's part, shared memory's, the rest. */
    offset += mpich->has_ofi ? 112 : 48;
    if (has_shared_memory)
        offset += mpich->series == MPICH_4_3 ? 80 : mpich->series == MPICH_5_0 ? 88 : 96;
    request->active_message = offset;
    offset += mpich->series >= MPICH_5_0 ? 64 : 48;

    mpich->has_shared_memory = has_shared_memory;
    return offset == mpich->request_size;
}

static bool lay_out_requests(struct mpich *mpich)
{
    static const struct mpich_request_layout common[] = {
        [MPICH_3_4] = {.comm = 40, .status = 48, .real_request = 72, .next = 736, .device = 144},
        [MPICH_4_0] = {.comm = 40, .status = 48, .real_request = 72, .next = 160, .device = 176},
        [MPICH_4_1] = {.comm = 32, .status = 40, .real_request = 64, .next = 152, .device = 168},
        [MPICH_4_2] = {.comm = 32, .status = 40, .real_request = 64, .next = 152, .device = 224},
        [MPICH_4_3] = {.comm = 32, .status = 40, .real_request = 64, .next = 152, .device = 224},
        [MPICH_5_0] = {.comm = 32, .status = 40, .real_request = 64, .next = 152, .device = 224},
    };
    mpich->request = common[mpich->series];
    int start = mpich->request.device;
    if (!mpich->is_ch3)
        return lay_out_ch4_request(mpich, start, true) || lay_out_ch4_request(mpich, start, false);
    /* Nemesis's part has the same size from 4.0. Any other size means other options, which move members. */
    return mpich->request_size == start + (mpich->series == MPICH_3_4 ? 880 : 864);
}

const char *mpich_find_layout(struct mpich *mpich)
{
    if (!lay_out_requests(mpich))
        return "the size of a request";
    if (!mpich_find_rank_maps(mpich))
        return "the group of MPI_COMM_WORLD";
    mpich->has_layout = true;
    return NULL;
}
