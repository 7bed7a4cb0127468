#include "footprint.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, LINE = 64, PAGES_IN_A_READ = 64, STACK_PAGES = 32, MAX_PAGES = 1 << 19 };
static const char stack_symbol[] = "mpiqueues_stack_";

struct mq_page {
    uint64_t key;   /* Its address plus one; 0 marks a free slot. */
    uint64_t lines; /* A bit for each line that is wanted. */
    size_t offset;  /* Where those lines lie in the copy, side by side. */
    bool readable;
};

static struct mq_page *slot_for(struct mq_page *pages, size_t capacity, uint64_t key)
{
    /* Neighbouring pages get neighbouring slots, since pools are read in order. */
    enum { NEIGHBOURS = 8 };
    uint64_t number = key / PAGE;
    uint64_t group = (number / NEIGHBOURS * 0x9E3779B97F4A7C15U) >> 36;
    size_t index = (size_t)(group * NEIGHBOURS + number % NEIGHBOURS) & (capacity - 1);
    while (pages[index].key && pages[index].key != key)
        index = (index + 1) & (capacity - 1);
    return &pages[index];
}

static struct mq_page *page_at(struct mq_footprint *footprint, uint64_t address)
{
    uint64_t key = address - address % PAGE + 1;
    if (!footprint->latest || footprint->latest->key != key)
        footprint->latest = slot_for(footprint->pages, footprint->capacity, key);
    return footprint->latest;
}

static bool grow(struct mq_footprint *footprint)
{
    size_t capacity = footprint->capacity ? footprint->capacity * 2 : 256;
    struct mq_page *pages = footprint->count < MAX_PAGES ? calloc(capacity, sizeof *pages) : NULL;
    if (!pages)
        return false;
    for (size_t i = 0; i < footprint->capacity; i++)
        if (footprint->pages[i].key)
            *slot_for(pages, capacity, footprint->pages[i].key) = footprint->pages[i];
    free(footprint->pages);
    footprint->pages = pages;
    footprint->capacity = capacity;
    footprint->latest = NULL;
    return true;
}

/* The bits of the lines that hold `size` bytes, which lie within one page. */
static uint64_t lines_of(uint64_t address, size_t size)
{
    size_t first = address % PAGE / LINE, last = (address % PAGE + size - 1) / LINE;
    return UINT64_MAX << first & UINT64_MAX >> (PAGE / LINE - 1 - last);
}

static size_t size_of(uint64_t lines)
{
    return (size_t)__builtin_popcountll(lines) * LINE;
}

static void want(struct mq_footprint *footprint, uint64_t address, size_t size)
{
    if (footprint->count * 2 >= footprint->capacity && !grow(footprint)) {
        footprint->missed = true;
        return;
    }
    struct mq_page *page = page_at(footprint, address);
    if (!page->key) {
        page->key = address - address % PAGE + 1;
        footprint->count++;
    }
    page->lines |= lines_of(address, size);
}

static bool serve(struct mq_footprint *footprint, uint64_t address, size_t size, void *bytes)
{
    const struct mq_page *page = page_at(footprint, address);
    uint64_t lines = lines_of(address, size);
    if (!page->key || (page->readable && (page->lines & lines) != lines))
        footprint->missed = true;
    if (footprint->missed || !page->readable)
        return false;
    uint64_t before = page->lines & ~(UINT64_MAX << (address % PAGE / LINE));
    memcpy(bytes, footprint->lines + page->offset + size_of(before) + address % LINE, size);
    return true;
}

static bool read_memory(void *context, uint64_t address, size_t size, void *bytes)
{
    struct mq_footprint *footprint = context;
    for (size_t done = 0, length; done < size; done += length) {
        length = PAGE - (address + done) % PAGE;
        if (length > size - done)
            length = size - done;
        if (!footprint->copied)
            want(footprint, address + done, length);
        else if (!serve(footprint, address + done, length, (char *)bytes + done))
            return false;
    }
    return footprint->copied || mq_cache_read(&footprint->cache, address, size, bytes);
}

/* Only the stack pointers change while a process runs. */
static bool find_symbol(void *context, const char *name, uint64_t *address)
{
    struct mq_footprint *footprint = context;
    if (strncmp(name, stack_symbol, strlen(stack_symbol)) != 0)
        return footprint->live.symbol(footprint->live.context, name, address);
    footprint->missed |= footprint->copied && !footprint->wants_stacks;
    footprint->wants_stacks = true;
    size_t thread = strtoul(name + strlen(stack_symbol), NULL, 10);
    if (thread >= footprint->stack_count)
        return false;
    *address = footprint->stack_pointers[thread];
    return true;
}

static size_t find_layout(void *context, const char *name, char *text)
{
    const struct mq_footprint *footprint = context;
    return footprint->live.layout(footprint->live.context, name, text);
}

struct mq_footprint *mq_footprint_create(const struct mq_target *live)
{
    struct mq_footprint *footprint = calloc(1, sizeof *footprint);
    if (!footprint || !grow(footprint)) {
        free(footprint);
        return NULL;
    }
    footprint->live = *live;
    footprint->target = (struct mq_target){footprint, read_memory, find_symbol, find_layout, NULL};
    footprint->cache =
        (struct mq_cache){.target = &footprint->live, .block_size = PAGE, .slots = MQ_FEW_SLOTS};
    return footprint;
}

static int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

bool mq_footprint_reserve(struct mq_footprint *footprint)
{
    size_t count = 0, size = 0;
    mq_cache_clear(&footprint->cache);
    if (footprint->missed || footprint->addresses)
        return false;
    footprint->addresses = calloc(footprint->count + 1, sizeof *footprint->addresses);
    footprint->scratch = calloc(PAGES_IN_A_READ, PAGE);
    if (!footprint->addresses || !footprint->scratch)
        return false;
    for (size_t i = 0; i < footprint->capacity; i++)
        if (footprint->pages[i].key) {
            footprint->addresses[count++] = footprint->pages[i].key - 1;
            size += size_of(footprint->pages[i].lines);
        }
    qsort(footprint->addresses, count, sizeof *footprint->addresses, compare_addresses);

    /* The room for the stacks comes last. The rest is touched now, so that the pause has no page faults. */
    size_t stacks = footprint->wants_stacks ? (size_t)MQ_MAX_STACKS * STACK_PAGES * PAGE : PAGE;
    void *lines =
        mmap(NULL, size + stacks, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (lines == MAP_FAILED)
        return false;
    footprint->lines = lines;
    footprint->size = size + stacks;
    (void)madvise(lines, size, MADV_HUGEPAGE);
    for (size_t offset = 0; offset < size; offset += PAGE)
        footprint->lines[offset] = 0;
    return true;
}

/* Keeps the wanted lines of a page at `*end`, and moves that on. */
static void keep(struct mq_footprint *footprint, uint64_t address, const unsigned char *bytes, size_t *end)
{
    struct mq_page *page = page_at(footprint, address);
    page->readable = true;
    page->offset = *end;
    for (uint64_t rest = page->lines; rest; rest &= rest - 1, *end += LINE)
        memcpy(footprint->lines + *end, bytes + (size_t)__builtin_ctzll(rest) * LINE, LINE);
}

static void copy_pages(struct mq_footprint *footprint, uint64_t address, size_t count, size_t *end)
{
    const struct mq_target *live = &footprint->live;
    bool is_whole = live->read(live->context, address, count * PAGE, footprint->scratch);
    for (size_t i = 0; i < count; i++) {
        unsigned char *bytes = footprint->scratch + i * PAGE;
        if (is_whole || live->read(live->context, address + i * PAGE, PAGE, bytes))
            keep(footprint, address + i * PAGE, bytes, end);
    }
}

/* Where the stacks are is known only during the pause. */
static void copy_stacks(struct mq_footprint *footprint, size_t *end)
{
    for (; footprint->stack_count < MQ_MAX_STACKS; footprint->stack_count++) {
        char name[sizeof stack_symbol + 20];
        uint64_t *pointer = &footprint->stack_pointers[footprint->stack_count];
        (void)snprintf(name, sizeof name, "%s%zu", stack_symbol, footprint->stack_count);
        if (!footprint->live.symbol(footprint->live.context, name, pointer))
            return;
        uint64_t start = *pointer - *pointer % PAGE;
        for (uint64_t i = 0; i < STACK_PAGES; i++)
            want(footprint, start + i * PAGE, PAGE);
        if (footprint->missed)
            return;
        copy_pages(footprint, start, STACK_PAGES, end);
    }
    footprint->missed = true;
}

void mq_footprint_copy(struct mq_footprint *footprint)
{
    const uint64_t *addresses = footprint->addresses;
    size_t end = 0;
    footprint->missed |= !footprint->lines || footprint->copied;
    footprint->copied = true;
    if (footprint->missed)
        return;
    for (size_t first = 0, count; first < footprint->count; first += count) {
        count = 1;
        while (count < PAGES_IN_A_READ && first + count < footprint->count &&
               addresses[first + count] == addresses[first] + count * PAGE)
            count++;
        copy_pages(footprint, addresses[first], count, &end);
    }
    if (footprint->wants_stacks)
        copy_stacks(footprint, &end);
}

void mq_footprint_destroy(struct mq_footprint *footprint)
{
    mq_cache_clear(&footprint->cache);
    if (footprint->lines)
        munmap(footprint->lines, footprint->size);
    free(footprint->pages);
    free(footprint->addresses);
    free(footprint->scratch);
    free(footprint);
}
