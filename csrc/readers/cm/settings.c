#include "cm.h"

enum { LARGEST_MODULE = 512 };

static bool points_to(const struct ompi *ompi, uint64_t pointer, uint64_t class)
{
    uint64_t object = ompi_word(ompi, pointer, 0);
    return object && ompi_word(ompi, object, 0) == class;
}

/* After its functions, the module has libfabric's objects. Returns their place, or 0. */
static uint64_t find_objects(const struct ompi *ompi, uint64_t module)
{
    for (uint64_t place = module; place < module + LARGEST_MODULE; place += 8)
        if (points_to(ompi, place, OFI_FABRIC) && points_to(ompi, place + 8, OFI_DOMAIN))
            return place;
    return 0;
}

/* Further on is the mask of a tag. The next bit marks a synchronous send, and the one after that its answer.
 */
static uint64_t find_protocol_bits(const struct ompi *ompi, uint64_t objects)
{
    for (uint64_t place = objects; place < objects + LARGEST_MODULE; place += 8) {
        uint64_t bit = ompi_word(ompi, place, 0);
        if (bit && ompi_word(ompi, place, -16) == bit - 1 && ompi_word(ompi, place, 8) == 2 * bit)
            return place;
    }
    return 0;
}

static int class_size(const struct ompi *ompi, const char *symbol)
{
    uint64_t descriptor = mq_symbol(ompi->reader, symbol);
    return descriptor ? ompi_class_size(ompi, descriptor) : 0;
}

const char *cm_read_settings(struct cm *cm)
{
    enum { REQUEST_SIZE = 8, SIZE_IN_4 = 216, SIZE_IN_5 = 224 }; /* In the module. */
    enum { ENDPOINT = 32, RECEIVE_CONTEXT_BITS = 64 };           /* From its objects. */
    enum { ANY_ADDRESS = -80, PROVIDER = -72, CARRIES_RANK = -44, SOURCE_BITS = -32 };
    enum { FEWEST_TAG_BITS = 16, MOST_TAG_BITS = 32, MOST_SOURCE_BITS = 24, MOST_CONTEXT_BITS = 32 };
    static const char odd[] = "Open MPI's ofi MTL is not as expected: an unusual build, or corrupt memory";
    struct ompi *ompi = &cm->ompi;
    struct cm_settings *settings = &cm->settings;
    uint64_t module = mq_symbol(ompi->reader, "ompi_mtl_ofi"), faults;
    if (!module || ompi_word(ompi, mq_symbol(ompi->reader, "ompi_mtl"), 0) != module)
        return "Open MPI is using its \"cm\" PML with an MTL other than ofi, such as psm2, whose queues "
               "cannot be read";
    uint64_t request_size = ompi_word(ompi, module, REQUEST_SIZE);
    if (ompi->reader->word != 8 || ompi->major < 4 || ompi->major > 5 ||
        request_size != (ompi->major == 4 ? SIZE_IN_4 : SIZE_IN_5))
        return "Open MPI is using its \"cm\" PML, which is read only in 64-bit builds of 4.1 and 5.0";
    uint64_t objects = find_objects(ompi, module), bits = objects ? find_protocol_bits(ompi, objects) : 0;
    if (!bits)
        return odd;
    faults = ompi->reader->faults;
    settings->endpoint = ompi_word(ompi, objects, ENDPOINT);
    settings->receive_context_bits = ompi_int(ompi, objects, RECEIVE_CONTEXT_BITS);
    settings->any_address = ompi_word(ompi, bits, ANY_ADDRESS);
    settings->tag_bits = __builtin_popcountll(ompi_word(ompi, bits, 0) - 1);
    settings->source_bits =
        ompi_unsigned(ompi, bits, CARRIES_RANK, 1) ? 0 : ompi_int(ompi, bits, SOURCE_BITS);
    mq_read_text(ompi->reader, ompi_word(ompi, bits, PROVIDER), settings->provider,
                 sizeof settings->provider);
    cm->light_send_size = class_size(ompi, "mca_pml_cm_thin_send_request_t_class");
    cm->light_receive_size = class_size(ompi, "mca_pml_cm_thin_recv_request_t_class");
    bool is_sound = ompi->reader->faults == faults && settings->tag_bits >= FEWEST_TAG_BITS &&
                    settings->tag_bits <= MOST_TAG_BITS &&
                    ompi_word(ompi, bits, 0) == (uint64_t)1 << settings->tag_bits &&
                    (unsigned)settings->source_bits <= MOST_SOURCE_BITS &&
                    (unsigned)settings->receive_context_bits <= MOST_CONTEXT_BITS && cm->light_send_size &&
                    cm->light_receive_size && ompi_find_pools(ompi, CLASS_CM_RECEIVE);
    return is_sound ? NULL : odd;
}

struct cm_envelope cm_envelope_in(const struct cm *cm, uint64_t match)
{
    enum { PROTOCOL_BITS = 2 };
    int tag_bits = cm->settings.tag_bits, source_bits = cm->settings.source_bits;
    uint64_t sign = (uint64_t)1 << (tag_bits - 1), from_source = match >> (tag_bits + PROTOCOL_BITS);
    return (struct cm_envelope){
        .tag = (int32_t)((int64_t)(match & (sign - 1)) - (int64_t)(match & sign)),
        .source = source_bits ? (int32_t)(from_source & ((1U << source_bits) - 1)) : MQ_UNKNOWN_SMALL,
        .context = (int64_t)(from_source >> source_bits),
        .protocol = (unsigned)(match >> tag_bits) & (CM_SYNCHRONOUS | CM_ACKNOWLEDGEMENT)};
}
