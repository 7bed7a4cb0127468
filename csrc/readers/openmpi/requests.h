/* Point-to-point requests, and the datatypes and tags that they carry. */
#ifndef MPIQUEUES_OPENMPI_REQUESTS_H
#define MPIQUEUES_OPENMPI_REQUESTS_H

#include "layout.h"

enum { OMPI_INVALID, OMPI_INACTIVE, OMPI_ACTIVE, OMPI_CANCELLED };
enum { OMPI_SEND = 1, OMPI_RECEIVE, OMPI_IPROBE, OMPI_PROBE, OMPI_IMPROBE, OMPI_MPROBE };

struct ompi_request {
    uint64_t address, comm, sequence;
    int32_t kind, state, peer, tag;
    bool persistent, freed;
    bool complete;  /* As the user sees it. */
    bool delivered; /* A buffered send is complete before this. */
    bool has_waiter;
    bool matched; /* For a receive or a probe. */
};

/* False if it is not a point-to-point request of ob1's kind. Only `state` is set for one not in use. */
bool ompi_load_request(const struct ompi *ompi, uint64_t address, struct ompi_request *request);
/* Returns false, and leaves out the state, if a part of it made no sense. */
bool ompi_read_request(const struct ompi *ompi, const struct ompi_request *request,
                       struct mq_operation *operation);
/* Sets the tag, and for the library's own traffic what it belongs to. */
void ompi_set_tag(const struct ompi *ompi, int32_t tag, struct mq_operation *operation);
/* Sets the name and size. Returns the size, or -1 if it is not a live datatype. */
int64_t ompi_read_datatype(const struct ompi *ompi, uint64_t datatype, struct mq_operation *operation);

#endif
