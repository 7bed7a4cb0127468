#include "transports.h"
#include <stdlib.h>

enum { MAX_CONTACTS = 1 << 20, MAX_BTLS = 64, MAX_PROC_SIZE = 1024 };

struct ompi_contact {
    int32_t world_peer;
    uint64_t proc;
};

void ompi_note_contact(struct ompi *ompi, int32_t world_peer, uint64_t record)
{
    struct ompi_contact *all =
        mq_grow(ompi->contacts, ompi->contact_count, &ompi->contact_capacity, sizeof *all, MAX_CONTACTS);
    if (!all) {
        ompi->knows_contacts = false;
        return;
    }
    ompi->contacts = all;
    uint64_t proc = ompi_word(ompi, record, ompi->classes[CLASS_OBJECT].size);
    all[ompi->contact_count++] = (struct ompi_contact){world_peer, proc};
}

/* Which of a process's slots holds the endpoint depends on the build. It points back at the process. */
static uint64_t endpoint_of(const struct ompi *ompi, uint64_t proc, uint64_t class)
{
    int first = ompi->classes[CLASS_LIST_ITEM].size, end = ompi->classes[CLASS_PROC].size;
    for (int offset = first; offset < end && offset < MAX_PROC_SIZE; offset += ompi->reader->word) {
        uint64_t endpoint = ompi_word(ompi, proc, offset);
        if (endpoint && endpoint % 4 == 0 && ompi_word(ompi, endpoint, ompi->class_offset) == class &&
            ompi_word(ompi, endpoint, first) == proc)
            return endpoint;
    }
    return 0;
}

static bool put_btl(const struct ompi *ompi, int32_t world_peer, uint64_t module)
{
    struct mq_facts *facts = &ompi->provider->facts;
    char name[OMPI_COMPONENT_NAME_SIZE];
    if (!ompi_component_name(ompi, ompi_word(ompi, module, 0), "btl", name))
        return false;
    mq_put_item_object(facts);
    mq_put_number(facts, MQ_FIELD(transport, world_peer), world_peer);
    mq_put_text(facts, MQ_FIELD(transport, name), name);
    /* These make no connection later. Whether another has connected is not read. */
    if (strcmp(name, "self") == 0 || strcmp(name, "vader") == 0 || strcmp(name, "sm") == 0)
        mq_put_choice(facts, MQ_FIELD(transport, state), MQ_CONNECTED);
    mq_put_end(facts);
    return true;
}

/* After the pointer to its process and three sizes, an endpoint has an array of the BTLs for first fragments,
 * then one of all that send. An array has a count, two more sizes, and its items. An item has 8 bytes of
 * flags and weight, the module, and one more pointer. */
static bool put_btls(const struct ompi *ompi, int32_t world_peer, uint64_t endpoint)
{
    int word = ompi->reader->word, object = ompi->classes[CLASS_OBJECT].size;
    int array = ompi->classes[CLASS_LIST_ITEM].size + 4 * word + object + 4 * word;
    uint64_t count = ompi_word(ompi, endpoint, array + object);
    uint64_t items = ompi_word(ompi, endpoint, array + object + 3 * word);
    bool sound = count && count <= MAX_BTLS;
    for (int i = 0; sound && i < (int)count; i++)
        sound = put_btl(ompi, world_peer, ompi_word(ompi, items, i * (8 + 2 * word) + 8));
    return sound;
}

static int by_peer(const void *left, const void *right)
{
    const struct ompi_contact *a = left, *b = right;
    return (a->world_peer > b->world_peer) - (a->world_peer < b->world_peer);
}

void ompi_put_transports(const struct ompi *ompi)
{
    struct mq_facts *facts = &ompi->provider->facts;
    uint64_t class = ompi->knows_contacts ? mq_symbol(ompi->reader, "mca_bml_base_endpoint_t_class") : 0;
    if (!class)
        return;
    if (ompi->contact_count)
        qsort(ompi->contacts, ompi->contact_count, sizeof *ompi->contacts, by_peer);
    size_t first = facts->count;
    bool sound = true;
    mq_put_list(facts, MQ_FIELD(process, transports));
    for (size_t i = 0; sound && i < ompi->contact_count; i++) {
        const struct ompi_contact *contact = &ompi->contacts[i];
        if (i && contact->world_peer == contact[-1].world_peer)
            continue;
        sound = ompi_is(ompi, contact->proc, CLASS_PROC);
        /* A peer on another node has no endpoint until the first message to it. */
        uint64_t endpoint = sound ? endpoint_of(ompi, contact->proc, class) : 0;
        if (endpoint)
            sound = put_btls(ompi, contact->world_peer, endpoint);
    }
    mq_put_end(facts);
    if (!sound)
        facts->count = first;
}
