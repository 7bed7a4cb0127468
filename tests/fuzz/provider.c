/* libFuzzer target: the host and the provider in $PROVIDER, on memory that `seeds.py` took from a recording.
 *
 * An input is a byte for the pointer size and one for the byte order, a 16-bit count of symbols, the
 * symbols, and then blocks of memory. */
#include "walk.h"
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER = 4, NAME = 56, SYMBOL = NAME + 8, BLOCK = 512, ENTRY = 8 + BLOCK };

struct input {
    const uint8_t *symbols, *blocks;
    size_t symbol_count, block_count;
};

static bool read_memory(void *context, uint64_t address, size_t size, void *bytes)
{
    const struct input *input = context;
    uint64_t start = address - address % BLOCK;
    for (size_t i = 0; address % BLOCK + size <= BLOCK && i < input->block_count; i++)
        if (memcmp(input->blocks + i * ENTRY, &start, sizeof start) == 0)
            return memcpy(bytes, input->blocks + i * ENTRY + 8 + address % BLOCK, size);
    return false;
}

static bool find_symbol(void *context, const char *name, uint64_t *address)
{
    const struct input *input = context;
    for (size_t i = 0; i < input->symbol_count; i++)
        if (strncmp((const char *)input->symbols + i * SYMBOL, name, NAME) == 0)
            return memcpy(address, input->symbols + i * SYMBOL + NAME, sizeof *address);
    return false;
}

static size_t no_layout(void *context, const char *name, char *text)
{
    (void)context, (void)name, (void)text;
    return 0;
}

/* A recording lacks the memory that a reader's searches went through, so the plan must have their results. */
static void recall_searches(const struct input *input, struct mq_plan *plan)
{
    const size_t prefix = strlen(MQSX_FOUND);
    memset(plan->found, 0, sizeof plan->found);
    for (size_t i = 0, count = 0; i < input->symbol_count && count < MQSX_MAX_FOUND; i++) {
        const uint8_t *symbol = input->symbols + i * SYMBOL;
        if (memcmp(symbol, MQSX_FOUND, prefix) != 0)
            continue;
        memcpy(plan->found[count].name, symbol + prefix, sizeof plan->found[count].name - 1);
        memcpy(&plan->found[count++].value, symbol + NAME, sizeof(uint64_t));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct mq_plan plan = {.block_size = BLOCK, .list_queues = 1};
    static const mqsx_question questions[] = {
        {"install", {0}},
        {"class-sizes", {0}},
        {"MPI_Comm", {3, 1}},
        {"MPI_Request", {1, 1}},
        {"MPI_Group", {2, 1}},
        {"MPI_Datatype", {7, 1}},
        {"MPI_Comm", {0x44000000}},
        {"MPI_Comm", {0x84000001}},
        {"MPI_Request", {0xac000001}},
        {"MPI_Group", {0x88000000}},
        {"MPI_Datatype", {0xcc000000}},
    };
    if (!plan.library[0])
        (void)snprintf(plan.library, sizeof plan.library, "%s", getenv("PROVIDER"));
    struct input input = {.symbols = data + HEADER,
                          .symbol_count = size < HEADER ? 0 : data[2] | data[3] << 8};
    if (size < HEADER + input.symbol_count * SYMBOL)
        return 0;
    input.blocks = input.symbols + input.symbol_count * SYMBOL;
    input.block_count = (size_t)(data + size - input.blocks) / ENTRY;
    recall_searches(&input, &plan);
    int word = data[0] == 4 ? 4 : 8;
    plan.abi = (struct mq_abi){{2, 4, word, 8, word}, data[1] & 1};
    plan.use_extension = !(data[1] & 2);
    plan.question_count = sizeof questions / sizeof *questions;
    struct mq_report report = {.file = -1};
    mq_walk(&plan, questions, &(struct mq_target){&input, read_memory, find_symbol, no_layout, NULL},
            &report);
    mq_report_release(&report);
    return 0;
}
