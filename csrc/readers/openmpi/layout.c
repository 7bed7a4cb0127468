#include "layout.h"
#include <string.h>

#define MAX_CLASS_SIZE 65536
#define MAX_CLASS_DEPTH 16
#define SIZE(name) (ompi->classes[CLASS_##name].size)

/* Lays out a structure member by member, as the target's compiler did. */
struct cursor {
    const struct ompi *ompi;
    const char *type; /* Null if the host does not know it. */
    int offset;
};

static struct cursor after(const struct ompi *ompi, const char *type, int offset)
{
    return (struct cursor){ompi, type && ompi->has_types && mq_type_size(ompi->reader, type) ? type : NULL,
                           offset};
}

static int member(struct cursor *cursor, const char *name, int size, int alignment)
{
    int offset = cursor->type && name ? mq_field_offset(cursor->ompi->reader, cursor->type, name) : -1;
    if (offset < 0 || offset > MAX_CLASS_SIZE)
        offset = ompi_align(cursor->offset, alignment);
    cursor->offset = offset + size;
    return offset;
}

static int int_member(struct cursor *cursor, const char *name)
{
    return member(cursor, name, 4, 4);
}

static int word_member(struct cursor *cursor, const char *name)
{
    return member(cursor, name, cursor->ompi->reader->word, cursor->ompi->reader->word);
}

static int wide_member(struct cursor *cursor, const char *name)
{
    return member(cursor, name, 8, cursor->ompi->wide);
}

static int object_member(struct cursor *cursor, const char *name, enum ompi_class class)
{
    return member(cursor, name, cursor->ompi->classes[class].size, cursor->ompi->reader->word);
}

static void skip_words(struct cursor *cursor, int count)
{
    while (count--)
        word_member(cursor, NULL);
}

/* Whether the members add up to the class's size, give or take padding at the end. */
static bool fills(const struct cursor *cursor, enum ompi_class class)
{
    int size = cursor->ompi->classes[class].size;
    if (cursor->type)
        return mq_type_size(cursor->ompi->reader, cursor->type) == size;
    return size >= cursor->offset && size - cursor->offset < cursor->ompi->wide;
}

/* A component starts with three ints, a project name of 16 bytes, three ints, a framework name of
 * 32 bytes, three ints and its own name. */
enum { COMPONENT_FRAMEWORK = 40, COMPONENT_NAME = 84 };

bool ompi_component_name(const struct ompi *ompi, uint64_t component, const char *framework,
                         char name[OMPI_COMPONENT_NAME_SIZE])
{
    char found[8];
    return component &&
           strcmp(mq_read_text(ompi->reader, component + COMPONENT_FRAMEWORK, found, sizeof found),
                  framework) == 0 &&
           *mq_read_text(ompi->reader, component + COMPONENT_NAME, name, OMPI_COMPONENT_NAME_SIZE);
}

uint64_t ompi_selected_pml(struct mq_reader *reader)
{
    char name[OMPI_COMPONENT_NAME_SIZE];
    uint64_t component = mq_symbol(reader, "mca_pml_base_selected_component");
    if (component &&
        strcmp(mq_read_text(reader, component + COMPONENT_NAME, name, sizeof name), "monitoring") == 0) {
        uint64_t wrapped = mq_symbol(reader, "pml_selected_component");
        return wrapped ? wrapped : component;
    }
    return component;
}

/* A descriptor holds four pointers, two ints, two more pointers, and the size. */
int ompi_class_size(const struct ompi *ompi, uint64_t descriptor)
{
    uint64_t size = ompi_word(ompi, descriptor, 6 * ompi->reader->word + 8);
    return size <= MAX_CLASS_SIZE ? (int)size : 0;
}

bool ompi_is(const struct ompi *ompi, uint64_t object, enum ompi_class class)
{
    return object && ompi->classes[class].address &&
           ompi_word(ompi, object, ompi->class_offset) == ompi->classes[class].address;
}

bool ompi_is_a(const struct ompi *ompi, uint64_t object, enum ompi_class class)
{
    uint64_t descriptor = object ? ompi_word(ompi, object, ompi->class_offset) : 0;
    for (int depth = 0; descriptor && depth < MAX_CLASS_DEPTH; depth++) {
        if (descriptor == ompi->classes[class].address)
            return true;
        descriptor = ompi_word(ompi, descriptor, ompi->reader->word);
    }
    return false;
}

int32_t ompi_references(const struct ompi *ompi, uint64_t object)
{
    return ompi_int(ompi, object, ompi->class_offset + ompi->reader->word);
}

static const char *find_classes(struct ompi *ompi)
{
    static const char *const symbols[CLASS_COUNT] = {
#define NAME(name, symbol) #symbol "_t_class",
        OMPI_CLASSES(NAME)
#undef NAME
    };
    for (int i = 0; i < CLASS_COUNT; i++) {
        uint64_t address = mq_symbol(ompi->reader, symbols[i]);
        ompi->classes[i].size = address ? ompi_class_size(ompi, address) : 0;
        ompi->classes[i].address = ompi->classes[i].size ? address : 0;
        if (!ompi->classes[i].size && i <= CLASS_PML_SEND)
            return symbols[i];
    }
    /* A debug build puts a 64-bit magic number before the class pointer. */
    for (ompi->class_offset = 0; ompi->class_offset <= 8; ompi->class_offset += 8)
        if (ompi_is(ompi, ompi->world, CLASS_COMMUNICATOR))
            return NULL;
    return "MPI_COMM_WORLD";
}

/* The first member from `offset` on that is, or points to, an object of a class; else 0. */
static int search(const struct ompi *ompi, uint64_t object, int offset, int end, enum ompi_class class,
                  bool pointer)
{
    for (offset = ompi_align(offset, ompi->reader->word); offset < end; offset += ompi->reader->word)
        if (ompi_is(ompi, pointer ? ompi_word(ompi, object, offset) : object + (uint64_t)offset, class))
            return offset;
    return 0;
}

static bool find_array(struct ompi *ompi)
{
    struct cursor c = after(ompi, "opal_pointer_array_t", SIZE(OBJECT));
    object_member(&c, "lock", CLASS_MUTEX);
    int_member(&c, "lowest_free");
    int_member(&c, "number_free");
    ompi->array.size = int_member(&c, "size");
    int_member(&c, "max_size");
    int_member(&c, "block_size");
    word_member(&c, "free_bits");
    ompi->array.items = word_member(&c, "addr");
    return fills(&c, CLASS_ARRAY);
}

/* Goes on from a communicator's topology. What the result leads to is checked before it is believed. */
static int find_collectives(const struct ompi *ompi, struct cursor c)
{
    if (ompi->major < 5)
        int_member(&c, "c_f_to_c_index");
    word_member(&c, "c_peruse_handles");
    word_member(&c, "error_handler");
    int_member(&c, "errhandler_type");
    word_member(&c, "c_pml_comm");
    if (ompi->major >= 5)
        word_member(&c, "c_mtl_comm");
    return word_member(&c, "c_coll");
}

static bool find_communicator(struct ompi *ompi)
{
    struct cursor c = after(ompi, "ompi_communicator_t", SIZE(SUBSCRIBER));
    int end = SIZE(COMMUNICATOR);
    object_member(&c, "c_lock", CLASS_MUTEX);
    ompi->comm.name_is_pointer = ompi->major >= 5;
    if (ompi->major >= 5) {
        ompi->comm.name = word_member(&c, "c_name");
        ompi->comm.context = member(&c, "c_contextid", 16, ompi->wide);
        member(&c, "c_contextidb", ompi_align(26, ompi->wide), ompi->wide);
        ompi->comm.index = int_member(&c, "c_index");
    } else {
        ompi->comm.name = member(&c, "c_name", OMPI_NAME_SIZE, 1);
        ompi->comm.index = int_member(&c, "c_contextid");
    }
    ompi->comm.rank = int_member(&c, "c_my_rank");
    ompi->comm.flags = int_member(&c, "c_flags");
    ompi->comm.assertions = int_member(&c, "c_assertions");
    /* What comes next depends on the patch release and on configure's options. */
    c.offset = search(ompi, ompi->world, c.offset, end, CLASS_GROUP, true);
    int word = ompi->reader->word; /* Three ints lie between c_index_vec and the group. */
    ompi->comm.peer_indices = c.offset - ompi_align(3 * 4, word) - word;
    ompi->comm.group = word_member(&c, "c_local_group");
    ompi->comm.remote_group = word_member(&c, "c_remote_group");
    ompi->comm.local = word_member(&c, "c_local_comm");
    word_member(&c, "c_keyhash");
    if (ompi->major < 5)
        int_member(&c, "c_cube_dim");
    ompi->comm.topology = word_member(&c, "c_topo");
    ompi->comm.pml = search(ompi, ompi->world, c.offset, end, CLASS_OB1_COMM, true);
    ompi->comm.collectives = find_collectives(ompi, c);

    uint64_t self = mq_symbol(ompi->reader, "ompi_mpi_comm_self");
    uint64_t null = mq_symbol(ompi->reader, "ompi_mpi_comm_null");
    uint64_t group = ompi_word(ompi, ompi->world, ompi->comm.group);
    return ompi_is(ompi, group, CLASS_GROUP) &&
           ompi_word(ompi, ompi->world, ompi->comm.remote_group) == group &&
           ompi_int(ompi, self, ompi->comm.index) == 1 && ompi_int(ompi, null, ompi->comm.index) == 2 &&
           ompi_int(ompi, null, ompi->comm.rank) == -2 && (!c.type || fills(&c, CLASS_COMMUNICATOR));
}

static bool find_group(struct ompi *ompi)
{
    struct cursor c = after(ompi, "ompi_group_t", SIZE(OBJECT));
    ompi->group.size = int_member(&c, "grp_proc_count");
    int rank = int_member(&c, "grp_my_rank");
    int_member(&c, "grp_f_to_c_index");
    ompi->group.procs = word_member(&c, "grp_proc_pointers");
    ompi->group.flags = int_member(&c, "grp_flags");
    ompi->group.parent = word_member(&c, "grp_parent_group_ptr");
    ompi->group.sparse = word_member(&c, "sparse_data");
    uint64_t world = ompi_word(ompi, ompi->world, ompi->comm.group);
    int32_t own = ompi_int(ompi, world, rank);
    ompi->world_size = ompi_int(ompi, world, ompi->group.size);
    return own == ompi_int(ompi, ompi->world, ompi->comm.rank) && own >= 0 && own < ompi->world_size &&
           ompi->world_size < MQSX_MAX_RANKS;
}

static bool find_datatype(struct ompi *ompi)
{
    struct cursor base = after(ompi, "opal_datatype_t", SIZE(OBJECT) + 8);
    ompi->datatype.name_is_pointer = ompi->major >= 6;
    int name_size = ompi->datatype.name_is_pointer ? ompi->reader->word : OMPI_NAME_SIZE;
    /* The name comes last, after a 64-bit integer. */
    int padded_size = ompi_align(name_size, ompi->wide);
    struct cursor c = after(ompi, "ompi_datatype_t", SIZE(DATATYPE) - padded_size);
    ompi->datatype.size = word_member(&base, "size");
    ompi->datatype.name = member(&c, "name", name_size, 1);
    uint64_t known = mq_symbol(ompi->reader, "ompi_mpi_int16_t");
    return ompi_is_a(ompi, known, CLASS_BASE_DATATYPE) && ompi_word(ompi, known, ompi->datatype.size) == 2;
}

static bool find_request(struct ompi *ompi)
{
    struct cursor status = after(ompi, "ompi_status_public_t", 0);
    ompi->status.source = int_member(&status, "MPI_SOURCE");
    ompi->status.tag = int_member(&status, "MPI_TAG");
    ompi->status.error = int_member(&status, "MPI_ERROR");
    ompi->status.cancelled = int_member(&status, "_cancelled");
    ompi->status.bytes = word_member(&status, "_ucount");
    ompi->status.size = status.offset;

    struct cursor c = after(ompi, "ompi_request_t", SIZE(POOL_ITEM));
    ompi->request.kind = int_member(&c, "req_type");
    ompi->request.status = member(&c, "req_status", ompi->status.size, ompi->reader->word);
    ompi->request.complete = word_member(&c, "req_complete");
    ompi->request.state = int_member(&c, "req_state");
    ompi->request.persistent = member(&c, "req_persistent", 1, 1);
    int_member(&c, "req_f_to_c_index");
    skip_words(&c, 6);
    return fills(&c, CLASS_REQUEST);
}

static bool find_pml_request(struct ompi *ompi)
{
    struct cursor c = after(ompi, "mca_pml_base_request_t", SIZE(REQUEST));
    ompi->pml_request.complete = int_member(&c, "req_pml_complete");
    ompi->pml_request.freed = int_member(&c, "req_free_called");
    ompi->pml_request.kind = int_member(&c, "req_type");
    ompi->pml_request.comm = word_member(&c, "req_comm");
    ompi->pml_request.datatype = word_member(&c, "req_datatype");
    object_member(&c, "req_convertor", CLASS_CONVERTOR);
    ompi->pml_request.buffer = word_member(&c, "req_addr");
    ompi->pml_request.count = word_member(&c, "req_count");
    ompi->pml_request.peer = int_member(&c, "req_peer");
    ompi->pml_request.tag = int_member(&c, "req_tag");
    word_member(&c, "req_proc");
    ompi->pml_request.sequence = wide_member(&c, "req_sequence");

    struct cursor send = after(ompi, "mca_pml_base_send_request_t", SIZE(PML_REQUEST));
    word_member(&send, "req_addr");
    ompi->pml_request.bytes = word_member(&send, "req_bytes_packed");
    ompi->pml_request.mode = int_member(&send, "req_send_mode");
    /* The last member is 64 bits wide, so with the right alignment no padding follows it. */
    return c.offset == SIZE(PML_REQUEST) && fills(&send, CLASS_PML_SEND) &&
           SIZE(PML_REQUEST) % ompi->wide == 0 && SIZE(PML_SEND) % ompi->wide == 0;
}

const char *ompi_find_layout(struct ompi *ompi)
{
    const char *missing = find_classes(ompi);
    if (missing)
        return missing;
    ompi->wide = 8;
    /* A search for a type that is not there goes through every library, and a stripped build has none. */
    ompi->has_types = mq_type_size(ompi->reader, "ompi_request_t") > 0;
    if (!find_array(ompi))
        return "opal_pointer_array_t";
    if (!find_request(ompi))
        return "ompi_request_t";
    /* Some 32-bit machines align 64-bit integers to 8 bytes, others to 4. */
    if (!find_pml_request(ompi) && (ompi->wide = ompi->reader->word, !find_pml_request(ompi)))
        return "mca_pml_base_request_t";
    if (!find_communicator(ompi))
        return "ompi_communicator_t";
    if (!find_group(ompi))
        return "ompi_group_t";
    if (!find_datatype(ompi))
        return "ompi_datatype_t";
    /* A process's name, a job and a rank in it, follows the list item. */
    uint64_t self = mq_read_word(ompi->reader, mq_symbol(ompi->reader, "ompi_proc_local_proc"));
    ompi->job = (uint32_t)ompi_int(ompi, self, SIZE(LIST_ITEM));
    if (!ompi_is(ompi, self, CLASS_PROC) ||
        ompi_int(ompi, self, SIZE(LIST_ITEM) + 4) != ompi_int(ompi, ompi->world, ompi->comm.rank))
        return "ompi_proc_t";
    ompi->has_layout = true;
    return NULL;
}

bool ompi_find_pools(struct ompi *ompi, enum ompi_class receive)
{
    uint64_t pool = mq_symbol(ompi->reader, "mca_pml_base_recv_requests");
    struct cursor c = after(ompi, "opal_free_list_t", SIZE(LIFO));
    word_member(&c, "fl_max_to_alloc");
    ompi->pool.allocated = word_member(&c, "fl_num_allocated");
    skip_words(&c, 2);
    ompi->pool.item_size = word_member(&c, "fl_frag_size");
    ompi->pool.alignment = word_member(&c, "fl_frag_alignment");
    skip_words(&c, 2);
    int item_class = word_member(&c, "fl_frag_class");
    c.offset = search(ompi, pool, c.offset, SIZE(POOL), CLASS_LIST, false);
    ompi->pool.chunks = object_member(&c, "fl_allocations", CLASS_LIST);
    return ompi_is(ompi, pool, CLASS_POOL) && ompi_is(ompi, pool + (uint64_t)ompi->pool.chunks, CLASS_LIST) &&
           ompi_word(ompi, pool, item_class) == ompi->classes[receive].address;
}

static bool find_matching(struct ompi *ompi)
{
    struct cursor comm = after(ompi, NULL, SIZE(OBJECT));
    ompi->ob1_comm.posted = int_member(&comm, NULL);
    object_member(&comm, NULL, CLASS_MUTEX);
    ompi->ob1_comm.wild = object_member(&comm, NULL, CLASS_LIST);
    object_member(&comm, NULL, CLASS_MUTEX);
    ompi->ob1_comm.peers = word_member(&comm, NULL);
    ompi->ob1_comm.peer_count = word_member(&comm, NULL);
    skip_words(&comm, 1);

    struct cursor peer = after(ompi, NULL, SIZE(OBJECT));
    skip_words(&peer, 1);
    ompi->ob1_peer.expected = member(&peer, NULL, 2, 2);
    ompi->ob1_peer.sent = int_member(&peer, NULL);
    ompi->ob1_peer.out_of_order = word_member(&peer, NULL);
    ompi->ob1_peer.receives = object_member(&peer, NULL, CLASS_LIST);
    ompi->ob1_peer.unexpected = object_member(&peer, NULL, CLASS_LIST);
    uint64_t world = ompi_word(ompi, ompi->world, ompi->comm.pml);
    return fills(&comm, CLASS_OB1_COMM) && fills(&peer, CLASS_OB1_PEER) &&
           ompi_is(ompi, world + (uint64_t)ompi->ob1_comm.wild, CLASS_LIST);
}

/* The header is a union whose size varies, so what follows it is found from the end: 16 segments of
 * two 64-bit values, 16 buffers of two words, and one byte. Before those come three words. */
static bool find_fragment(struct ompi *ompi)
{
    int word = ompi->reader->word;
    ompi->fragment.header = ompi_align(SIZE(POOL_ITEM), ompi->wide);
    ompi->fragment.segment = SIZE(OB1_FRAGMENT) - ompi->wide - 16 * 2 * word - 16 * 16;
    ompi->fragment.range = ompi->fragment.segment - ompi_align(3 * word, ompi->wide) + word;
    return ompi->fragment.range > ompi->fragment.header + 32;
}

static void find_progress(struct ompi *ompi)
{
    struct cursor send = after(ompi, NULL, SIZE(PML_SEND));
    skip_words(&send, ompi->major >= 5 ? 2 : 1);
    int receiver = wide_member(&send, NULL);
    member(&send, NULL, 16, 4);
    int delivered = word_member(&send, NULL);
    member(&send, NULL, 8, 4);
    object_member(&send, NULL, CLASS_MUTEX);
    object_member(&send, NULL, CLASS_LIST);
    skip_words(&send, 1);
    if (fills(&send, CLASS_OB1_SEND)) {
        ompi->ob1_send.receiver = receiver;
        ompi->ob1_send.delivered = delivered;
    }
    struct cursor receive = after(ompi, NULL, SIZE(PML_REQUEST));
    skip_words(&receive, 1);
    wide_member(&receive, NULL);
    member(&receive, NULL, 8, 4);
    int received = word_member(&receive, NULL);
    skip_words(&receive, 3);
    member(&receive, NULL, 11, 4);
    object_member(&receive, NULL, CLASS_MUTEX);
    skip_words(&receive, 2);
    if (fills(&receive, CLASS_OB1_RECEIVE))
        ompi->ob1_receive.received = received;
}

const char *ompi_find_ob1_layout(struct ompi *ompi)
{
    if (!ompi->comm.pml || !SIZE(OB1_SEND) || !SIZE(OB1_RECEIVE))
        return "the ob1 component (are its symbols loaded?)";
    if (!ompi_find_pools(ompi, CLASS_OB1_RECEIVE))
        return "opal_free_list_t";
    if (!find_matching(ompi))
        return "ob1's matching engine";
    if (!find_fragment(ompi))
        return "mca_pml_ob1_recv_frag_t";
    find_progress(ompi);
    return NULL;
}
