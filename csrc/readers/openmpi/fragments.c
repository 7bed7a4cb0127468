#include "fragments.h"
#include "communicators.h"
#include "requests.h"

/* ob1's wire header, which is the same on every machine. */
enum { EAGER = 65, RENDEZVOUS, GET };
enum { SOURCE = 4, TAG = 8, SEQUENCE = 12, EAGER_DATA = 14, LENGTH = 16 };

bool ompi_read_fragment(const struct ompi *ompi, uint64_t comm, int32_t peer, uint64_t fragment,
                        struct mq_operation *operation)
{
    uint64_t faults = ompi->reader->faults;
    if (!ompi_is(ompi, fragment, CLASS_OB1_FRAGMENT))
        return false;
    uint64_t header = fragment + (uint64_t)ompi->fragment.header;
    uint64_t type = ompi_unsigned(ompi, header, 0, 1);
    int32_t tag = ompi_int(ompi, header, TAG);
    /* The first segment holds the message as it arrived, so it must begin with the same header. */
    uint64_t message = ompi_word(ompi, fragment, ompi->fragment.segment);
    uint64_t length = ompi_unsigned(ompi, fragment, ompi->fragment.segment + 8, 8);
    if (type < EAGER || type > GET || ompi_int(ompi, header, SOURCE) != peer || tag == OMPI_ANY ||
        length < EAGER_DATA || ompi_unsigned(ompi, message, 0, 1) != type ||
        ompi_int(ompi, message, TAG) != tag ||
        !ompi_read_peer(ompi, comm, peer, &operation->peer, &operation->world_peer))
        return false;
    ompi_set_tag(ompi, tag, operation);
    operation->bytes = type == EAGER ? length - EAGER_DATA : ompi_unsigned(ompi, header, LENGTH, 8);
    operation->protocol = type == EAGER ? MQ_PROTOCOL_EAGER : MQ_PROTOCOL_RENDEZVOUS;
    operation->sequence = ompi_unsigned(ompi, header, SEQUENCE, 2);
    if (type == EAGER) {
        operation->buffer = message + EAGER_DATA;
        operation->system_buffer = true;
    }
    return ompi->reader->faults == faults;
}
