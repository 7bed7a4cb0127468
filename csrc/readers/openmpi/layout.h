/* Where things are in one Open MPI process.
 *
 * An offset comes from the host's type information where there is any. Otherwise it is worked out from
 * the order of a structure's members and the sizes in OPAL's class descriptors, and the sum must come
 * to the size that the structure's own class states. ob1's types are in no shipped header or DWARF. */
#ifndef MPIQUEUES_OPENMPI_LAYOUT_H
#define MPIQUEUES_OPENMPI_LAYOUT_H

#include "provider.h"

/* As X(NAME, the class descriptor's symbol without "_t_class"). */
#define OMPI_CLASSES(X)                                                                                      \
    X(OBJECT, opal_object)                                                                                   \
    X(LIST_ITEM, opal_list_item)                                                                             \
    X(LIST, opal_list)                                                                                       \
    X(MUTEX, opal_mutex)                                                                                     \
    X(POOL, opal_free_list)                                                                                  \
    X(POOL_ITEM, opal_free_list_item)                                                                        \
    X(LIFO, opal_lifo)                                                                                       \
    X(ARRAY, opal_pointer_array)                                                                             \
    X(SUBSCRIBER, opal_infosubscriber)                                                                       \
    X(CONVERTOR, opal_convertor)                                                                             \
    X(BASE_DATATYPE, opal_datatype)                                                                          \
    X(DATATYPE, ompi_datatype)                                                                               \
    X(COMMUNICATOR, ompi_communicator)                                                                       \
    X(GROUP, ompi_group)                                                                                     \
    X(PROC, ompi_proc)                                                                                       \
    X(REQUEST, ompi_request)                                                                                 \
    X(PML_REQUEST, mca_pml_base_request)                                                                     \
    X(PML_SEND, mca_pml_base_send_request)                                                                   \
    X(TOPOLOGY, mca_topo_base_module)                                                                        \
    X(CART, mca_topo_base_comm_cart_2_2_0)                                                                   \
    X(GRAPH, mca_topo_base_comm_graph_2_2_0)                                                                 \
    X(DIST_GRAPH, mca_topo_base_comm_dist_graph_2_2_0)                                                       \
    X(OB1_COMM, mca_pml_ob1_comm)                                                                            \
    X(OB1_PEER, mca_pml_ob1_comm_proc)                                                                       \
    X(OB1_FRAGMENT, mca_pml_ob1_recv_frag)                                                                   \
    X(OB1_SEND, mca_pml_ob1_send_request)                                                                    \
    X(OB1_RECEIVE, mca_pml_ob1_recv_request)                                                                 \
    X(CM_SEND, mca_pml_cm_hvy_send_request)                                                                  \
    X(CM_RECEIVE, mca_pml_cm_hvy_recv_request)                                                               \
    X(OFI_ENDPOINT, mca_mtl_ofi_endpoint)                                                                    \
    X(NBC_REQUEST, ompi_coll_libnbc_request)

enum ompi_class {
#define ENUMERATE(name, symbol) CLASS_##name,
    OMPI_CLASSES(ENUMERATE)
#undef ENUMERATE
        CLASS_COUNT
};

enum { OMPI_ANY = -1, OMPI_NAME_SIZE = 64, OMPI_COMPONENT_NAME_SIZE = 32 };

struct ompi {
    struct mq_provider *provider;
    struct mq_reader *reader;
    char version[32], pml[OMPI_COMPONENT_NAME_SIZE];
    int major, minor, state;
    bool has_layout; /* All but ob1's part, which is known if `has_ob1`. */
    bool has_ob1;
    bool has_types; /* The host has debug information on Open MPI. */
    int wide;       /* The alignment of a 64-bit integer. */
    int class_offset;
    uint64_t world;
    int32_t world_size;
    uint32_t job;
    struct ompi_contact *contacts; /* Noted while the queues are read; see transports.h. */
    size_t contact_count, contact_capacity;
    bool knows_contacts;
    struct {
        uint64_t address; /* 0 if the process has no such class. */
        int size;
    } classes[CLASS_COUNT];
    struct {
        int size, items;
    } array;
    struct {
        int allocated, item_size, alignment, chunks;
    } pool;
    struct {
        bool name_is_pointer;
        int name, context, index, rank, flags, assertions, group, remote_group, local, topology, pml,
            collectives;
        int peer_indices; /* From version 6. */
    } comm;
    struct {
        int size, procs, flags, parent, sparse;
    } group;
    struct {
        bool name_is_pointer;
        int size, name;
    } datatype;
    struct {
        int source, tag, error, cancelled, bytes, size;
    } status;
    struct {
        int kind, status, complete, state, persistent;
    } request;
    struct {
        int complete, freed, kind, comm, datatype, buffer, count, peer, tag, sequence, bytes, mode;
    } pml_request;
    struct {
        int posted, wild, peers, peer_count;
    } ob1_comm;
    struct {
        int expected, sent, out_of_order, receives, unexpected;
    } ob1_peer;
    struct {
        int header, range, segment;
    } fragment;
    struct {
        int receiver, delivered;
    } ob1_send; /* 0 where the structure is not one that we know. */
    struct {
        int received;
    } ob1_receive; /* Likewise. */
};

/* Each returns null, or the name of the structure that is not as expected. */
const char *ompi_find_layout(struct ompi *ompi);
const char *ompi_find_ob1_layout(struct ompi *ompi);
/* False unless the pool of receives is as expected, and holds requests of this class. */
bool ompi_find_pools(struct ompi *ompi, enum ompi_class receive);

/* False if there is no component of this framework at the address. */
bool ompi_component_name(const struct ompi *ompi, uint64_t component, const char *framework,
                         char name[OMPI_COMPONENT_NAME_SIZE]);
/* The component that keeps the queues. The monitoring PML only counts messages and passes them on to it. */
uint64_t ompi_selected_pml(struct mq_reader *reader);
int ompi_class_size(const struct ompi *ompi, uint64_t descriptor);
bool ompi_is(const struct ompi *ompi, uint64_t object, enum ompi_class class);
/* Also true for an object of a derived class. */
bool ompi_is_a(const struct ompi *ompi, uint64_t object, enum ompi_class class);
int32_t ompi_references(const struct ompi *ompi, uint64_t object);

static inline uint64_t ompi_word(const struct ompi *ompi, uint64_t object, int offset)
{
    return mq_read_word(ompi->reader, object + (uint64_t)offset);
}

static inline int32_t ompi_int(const struct ompi *ompi, uint64_t object, int offset)
{
    return mq_read_int(ompi->reader, object + (uint64_t)offset);
}

static inline uint64_t ompi_unsigned(const struct ompi *ompi, uint64_t object, int offset, int size)
{
    return mq_read_unsigned(ompi->reader, object + (uint64_t)offset, size);
}

static inline int ompi_align(int offset, int alignment)
{
    return (offset + alignment - 1) / alignment * alignment;
}

#endif
