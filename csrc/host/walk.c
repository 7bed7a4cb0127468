#include "walk.h"
#include "callbacks.h"
#include "queue.h"
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_MESSAGE 1024

static const char *const queue_names[MQS_QUEUES] = {"sends", "receives", "unexpected"};

struct library {
#define MEMBER(required, result, name, parameters) result(*name) parameters; /* NOLINT */
    MQS_ENTRY_POINTS(MEMBER)
    MQSX_ENTRY_POINTS(MEMBER)
#undef MEMBER
};

struct walk {
    const struct mq_plan *plan;
    struct library library;
    mqs_process process;
    struct mq_report *report;
    size_t operations;
    mqsx_queue named; /* Any queue that has the library's names. */
    bool over_limit;
};

__attribute__((format(printf, 2, 3))) static bool refuse_to_load(struct walk *walk, const char *format, ...)
{
    char message[MAX_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments); /* NOLINT(clang-analyzer-valist.*) */
    va_end(arguments);
    mq_report_begin(walk->report, "refused");
    mq_report_text(walk->report, "stage", "load", MAX_MESSAGE);
    mq_report_text(walk->report, "error", message, MAX_MESSAGE);
    mq_report_end(walk->report);
    return false;
}

static bool load(struct walk *walk)
{
    struct library *library = &walk->library;
    void *handle = dlopen(walk->plan->library, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return refuse_to_load(walk, "%s", dlerror());
#define RESOLVE(required, result, name, parameters)                                                          \
    *(void **)&library->name = dlsym(handle, #name);                                                         \
    if ((required) && !library->name)                                                                        \
        return refuse_to_load(walk, "it is not an MQS library: it has no %s", #name);
    MQS_ENTRY_POINTS(RESOLVE)
    MQSX_ENTRY_POINTS(RESOLVE)
#undef RESOLVE
    if (!walk->plan->use_extension)
        library->mqsx_describe = NULL;
    if (!library->mqsx_describe)
        library->mqsx_get_queue = NULL;
    int version = library->mqs_version_compatibility();
    if (version != MQS_COMPATIBILITY)
        return refuse_to_load(walk, "it speaks MQS version %d, not %d", version, MQS_COMPATIBILITY);
    int width = library->mqs_dll_taddr_width ? library->mqs_dll_taddr_width() : (int)sizeof(mqs_address);
    if (width != (int)sizeof(mqs_address) || width < walk->plan->abi.sizes.pointer_size)
        return refuse_to_load(walk, "its addresses have %d bytes; this host's have %zu and the target's %d",
                              width, sizeof(mqs_address), walk->plan->abi.sizes.pointer_size);
    library->mqs_setup_basic_callbacks(&mq_basic_callbacks);
    const char *name = library->mqs_version_string ? library->mqs_version_string() : NULL;
    mq_report_begin(walk->report, "library");
    mq_report_text(walk->report, "version", name, MAX_MESSAGE);
    mq_report_number(walk->report, "extended", library->mqsx_describe != NULL);
    mq_report_end(walk->report);
    /* Such a library reads everything before it lists anything, so a crash has nothing to lose. */
    walk->report->buffered = library->mqsx_get_queue != NULL;
    return true;
}

/* Adds the result of a step, and the reads that failed since the last one: libraries ignore those. */
static void add_result(struct walk *walk, int code)
{
    mq_report_number(walk->report, "code", code);
    if (code >= MQS_FIRST_USER_CODE && walk->library.mqs_dll_error_string)
        mq_report_text(walk->report, "error", walk->library.mqs_dll_error_string(code), MAX_MESSAGE);
    if (walk->process.faults)
        mq_report_fact(walk->report,
                       &(mqsx_fact){"fault", MQSX_UNSIGNED, (int64_t)walk->process.fault_address, NULL});
    walk->process.faults = 0;
}

static void end_with_result(struct walk *walk, int code)
{
    add_result(walk, code);
    mq_report_end(walk->report);
}

static bool succeeded(struct walk *walk, const char *stage, int code, char *const *message)
{
    if (code == MQS_OK)
        return true;
    mq_report_begin(walk->report, "refused");
    mq_report_text(walk->report, "stage", stage, MAX_MESSAGE);
    mq_report_text(walk->report, "message", message ? *message : NULL, MAX_MESSAGE);
    mq_report_text(walk->report, "missing_type", walk->process.image.missing_type, MQ_MAX_NAME);
    end_with_result(walk, code);
    return false;
}

static bool describe(struct walk *walk, const mqsx_question *question)
{
    return walk->library.mqsx_describe && walk->library.mqsx_describe(&walk->process, MQSX_VERSION, question,
                                                                      mq_report_fact, walk->report) == MQS_OK;
}

static void report_operation(struct walk *walk, int queue, const mqs_operation *operation)
{
    static const mqsx_question question = {"operation", {0}};
    struct mq_report *report = walk->report;
    mq_report_begin(report, queue_names[queue]);
    if (!describe(walk, &question)) {
        mq_report_number(report, "status", operation->status);
        mq_report_number(report, "peer", operation->peer);
        mq_report_number(report, "world_peer", operation->world_peer);
        mq_report_number(report, "tag_is_wild", operation->tag_is_wild);
        mq_report_number(report, "tag", operation->tag);
        mq_report_number(report, "length", operation->length);
        mq_report_fact(report, &(mqsx_fact){"buffer", MQSX_UNSIGNED, (int64_t)operation->buffer, NULL});
        mq_report_number(report, "system_buffer", operation->system_buffer);
        if (operation->status != MQS_PENDING) { /* MQS leaves these unset until a match. */
            mq_report_number(report, "actual_peer", operation->actual_peer);
            mq_report_number(report, "actual_world_peer", operation->actual_world_peer);
            mq_report_number(report, "actual_tag", operation->actual_tag);
            mq_report_number(report, "actual_length", operation->actual_length);
        }
        mq_report_open(report, "text", MQSX_LIST);
        for (int i = 0; i < MQS_TEXT_LINES && operation->text[i][0]; i++)
            mq_report_text(report, NULL, operation->text[i], MQS_NAME_SIZE);
    }
    mq_report_end(report);
}

static bool may_go_on(const struct walk *walk)
{
    return !walk->over_limit && !walk->report->failed;
}

static void walk_queue(struct walk *walk, int queue)
{
    int code = walk->library.mqs_setup_operation_iterator(&walk->process, queue);
    while (code == MQS_OK && may_go_on(walk)) {
        mqs_operation operation;
        memset(&operation, 0, sizeof operation);
        code = walk->library.mqs_next_operation(&walk->process, &operation);
        if (code != MQS_OK)
            break;
        walk->over_limit = ++walk->operations > MQSX_MAX_OPERATIONS;
        if (!walk->over_limit)
            report_operation(walk, queue, &operation);
    }
    if (walk->over_limit)
        return;
    mq_report_begin(walk->report, "queue-end");
    mq_report_text(walk->report, "queue", queue_names[queue], MAX_MESSAGE);
    end_with_result(walk, code);
}

/* The queues start empty, and have no ends until their own events come. */
static void walk_queues(struct walk *walk)
{
    for (int queue = 0; queue < MQS_QUEUES; queue++)
        mq_report_queue(walk->report, queue_names[queue], &(mqsx_queue){0});
    mq_report_open(walk->report, "ends", MQSX_OBJECT);
    mq_report_end(walk->report);
    for (int queue = 0; queue < MQS_QUEUES && may_go_on(walk); queue++)
        walk_queue(walk, queue);
}

/* They go in the communicator's own line, with their ends only if some queue is not whole. */
static void report_whole_queues(struct walk *walk)
{
    int codes[MQS_QUEUES];
    bool are_whole = true;
    for (int queue = 0; queue < MQS_QUEUES; queue++) {
        mqsx_queue whole = {0};
        codes[queue] =
            walk->library.mqsx_get_queue(&walk->process, sizeof(struct mq_operation), queue, &whole);
        are_whole &= codes[queue] == MQS_END_OF_LIST;
        mq_report_queue(walk->report, queue_names[queue], &whole);
        if (whole.count)
            walk->named = whole;
    }
    if (!are_whole)
        mq_report_open(walk->report, "ends", MQSX_OBJECT);
    for (int queue = 0; !are_whole && queue < MQS_QUEUES; queue++) {
        mq_report_open(walk->report, queue_names[queue], MQSX_OBJECT);
        add_result(walk, codes[queue]);
        mq_report_close(walk->report);
    }
    mq_report_end(walk->report);
}

static void report_group(struct walk *walk, mqs_word size)
{
    if (!walk->library.mqs_get_comm_group || size <= 0 || size > MQSX_MAX_RANKS)
        return;
    int *ranks = calloc((size_t)size, sizeof *ranks);
    if (ranks && walk->library.mqs_get_comm_group(&walk->process, ranks) == MQS_OK) {
        mq_report_open(walk->report, "group", MQSX_LIST);
        for (mqs_word i = 0; i < size; i++)
            mq_report_number(walk->report, NULL, ranks[i]);
        mq_report_close(walk->report);
    }
    free(ranks);
}

static int walk_communicator(struct walk *walk)
{
    static const mqsx_question question = {"communicator", {0}};
    mqs_communicator communicator;
    memset(&communicator, 0, sizeof communicator);
    int code = walk->library.mqs_get_communicator(&walk->process, &communicator);
    if (code != MQS_OK)
        return code;
    mq_report_begin(walk->report, "communicator");
    if (!describe(walk, &question)) {
        mq_report_fact(walk->report,
                       &(mqsx_fact){"id", MQSX_UNSIGNED, (int64_t)communicator.unique_id, NULL});
        mq_report_number(walk->report, "rank", communicator.rank);
        mq_report_number(walk->report, "size", communicator.size);
        mq_report_text(walk->report, "name", communicator.name, MQS_NAME_SIZE);
        report_group(walk, communicator.size);
    }
    if (walk->library.mqsx_get_queue)
        report_whole_queues(walk);
    else
        walk_queues(walk);
    return MQS_OK;
}

static bool walk_communicators(struct walk *walk)
{
    int code = walk->library.mqs_setup_communicator_iterator(&walk->process);
    mq_report_begin(walk->report, "listing");
    end_with_result(walk, code);
    for (size_t count = 0; code == MQS_OK && may_go_on(walk); count++) {
        walk->over_limit = count == MQSX_MAX_COMMUNICATORS;
        if (!walk->over_limit)
            code = walk_communicator(walk);
        if (code == MQS_OK && may_go_on(walk))
            code = walk->library.mqs_next_communicator(&walk->process);
    }
    if (walk->named.count)
        mq_report_names(walk->report, &walk->named);
    if (walk->over_limit) {
        mq_report_begin(walk->report, "limit");
        mq_report_number(walk->report, "operations", MQSX_MAX_OPERATIONS);
        mq_report_number(walk->report, "communicators", MQSX_MAX_COMMUNICATORS);
        mq_report_end(walk->report);
    }
    return may_go_on(walk) && (code == MQS_END_OF_LIST || succeeded(walk, "communicators", code, NULL));
}

static void report_answer(struct walk *walk, const char *event, const mqsx_question *question)
{
    mq_report_begin(walk->report, event);
    describe(walk, question);
    mq_report_end(walk->report);
}

static void run(struct walk *walk, const mqsx_question *questions)
{
    const struct library *library = &walk->library;
    mqs_process *process = &walk->process;
    char *message = NULL;
    if (!succeeded(walk, "image", library->mqs_setup_image(&process->image, &mq_image_callbacks), NULL) ||
        !succeeded(walk, "image", library->mqs_image_has_queues(&process->image, &message), &message) ||
        !succeeded(walk, "process", library->mqs_setup_process(process, &mq_process_callbacks), NULL))
        return;
    message = NULL;
    int code = library->mqs_process_has_queues(process, &message);
    bool is_partial = library->mqsx_get_queue && code == MQSX_PARTIAL;
    bool listing = (succeeded(walk, "process", code, &message) || is_partial) && walk->plan->list_queues &&
                   succeeded(walk, "communicators", library->mqs_update_communicator_list(process), NULL);
    report_answer(walk, "process", &(mqsx_question){"process", {0}});
    report_answer(walk, "found", &(mqsx_question){"found", {0}});
    for (size_t i = 0; i < walk->plan->question_count; i++)
        report_answer(walk, "answer", &questions[i]);
    if (listing && !walk_communicators(walk))
        return;
    mq_report_begin(walk->report, "done");
    mq_report_end(walk->report);
}

void mq_walk(const struct mq_plan *plan, const mqsx_question *questions, const struct mq_target *target,
             struct mq_report *report)
{
    struct walk walk = {
        .plan = plan,
        .process = {.image = {.target = target, .found = plan->found},
                    .abi = plan->abi,
                    .world_rank = plan->world_rank,
                    .cache = {.target = target, .block_size = (size_t)plan->block_size}},
        .report = report,
    };
    if (load(&walk)) {
        walk.process.cache.slots = walk.library.mqsx_get_queue ? MQ_READER_SLOTS : MQ_VENDOR_SLOTS;
        run(&walk, questions);
        if (walk.process.info && walk.library.mqs_destroy_process_info)
            walk.library.mqs_destroy_process_info(walk.process.info);
        if (walk.process.image.info && walk.library.mqs_destroy_image_info)
            walk.library.mqs_destroy_image_info(walk.process.image.info);
    }
    mq_process_release(&walk.process);
    mq_report_finish(report);
}
