/* Decide whether this is an Open MPI process that we can read, and if not, why. */
#include "process.h"
#include "groups.h"
#include "transports.h"
#include "waits.h"
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NOT_INITIALIZED, INITIALIZING, RUNNING, FINALIZE_STARTED, PAST_CALLBACKS, FINALIZED };

#define TRACK "start the job as `mpirun ... mpiqueues track PROGRAM`"

const char provider_version[] = "mpiqueues: Open MPI 3.1 to 6.0";

static bool is_supported(const struct ompi *ompi)
{
    return (ompi->major == 3 && ompi->minor == 1) || (ompi->major == 4 && ompi->minor <= 1) ||
           ((ompi->major == 5 || ompi->major == 6) && ompi->minor == 0);
}

static int check_phase(struct ompi *ompi)
{
    uint64_t state = mq_symbol(ompi->reader, "ompi_mpi_state"), faults = ompi->reader->faults;
    if (!state)
        return MQS_OK; /* Older than we support, which is said next. */
    ompi->state = mq_read_int(ompi->reader, state);
    if (ompi->reader->faults != faults || ompi->state < NOT_INITIALIZED || ompi->state > FINALIZED) {
        ompi->state = -1;
        return mq_refuse(ompi->provider, MQSX_LAYOUT,
                         "Open MPI's own state cannot be read: the memory is missing or corrupt");
    }
    bool has_world = ompi->state != NOT_INITIALIZED && ompi->state != FINALIZED;
    uint64_t instances = has_world ? 0 : mq_symbol(ompi->reader, "ompi_instance_count");
    if (instances && mq_read_int(ompi->reader, instances) > 0) {
        ompi->state = -1; /* It is neither before nor after its communication. */
        return mq_refuse(ompi->provider, MQSX_PHASE,
                         "the program uses MPI sessions without MPI_Init, and their queues cannot be read; "
                         "the stacks still show its calls");
    }
    if (ompi->state == NOT_INITIALIZED)
        return mq_refuse(
            ompi->provider, MQSX_PHASE,
            "the program has not called MPI_Init yet, so there are no queues; let it run further");
    if (ompi->state == INITIALIZING)
        return mq_refuse(ompi->provider, MQSX_PHASE,
                         "the rank is still in MPI_Init, so there are no queues; if it stays there, check "
                         "that every rank has started");
    if (ompi->state == FINALIZED)
        return mq_refuse(
            ompi->provider, MQSX_PHASE,
            "MPI_Finalize has returned, so the queues are gone; look at a rank that has not finalized");
    return MQS_OK;
}

int provider_open(struct mq_provider *provider)
{
    struct mq_reader *reader = &provider->reader;
    uint64_t version = mq_symbol(reader, "ompi_version_string"),
             world = mq_symbol(reader, "ompi_mpi_comm_world");
    if (!version || !world)
        return mq_refuse(provider, MQSX_ABSENT, "this process does not use Open MPI");
    struct ompi *ompi = provider->state = calloc(1, sizeof *ompi);
    if (!ompi)
        return mq_refuse(provider, MQSX_NO_MEMORY, "out of memory");
    *ompi = (struct ompi){.provider = provider, .reader = reader, .world = world, .state = -1};
    char *rest = mq_read_text(reader, version, ompi->version, sizeof ompi->version);
    ompi->major = (int)strtol(rest, &rest, 10);
    ompi->minor = *rest == '.' ? (int)strtol(rest + 1, NULL, 10) : 0;
    int code = check_phase(ompi);
    if (code != MQS_OK)
        return code;
    ompi_component_name(ompi, ompi_selected_pml(reader), "pml", ompi->pml);
    if (!is_supported(ompi))
        return mq_refuse(provider, MQSX_UNSUPPORTED,
                         "Open MPI %s is not a version that mpiqueues can read by itself (3.1, 4.0, 4.1, "
                         "5.0, 6.0); " TRACK,
                         ompi->version);
    const char *odd = ompi_find_layout(ompi);
    if (ompi->has_layout && (strcmp(ompi->pml, "ucx") == 0 || strcmp(ompi->pml, "cm") == 0))
        return mq_refuse(
            provider, MQSX_PARTIAL,
            "Open MPI is using its \"%s\" PML, whose queues only the %s reader of `--source auto` can see; "
            "failing that, " TRACK ", or with `--mca pml ob1`",
            ompi->pml, ompi->pml);
    if (*ompi->pml && strcmp(ompi->pml, "ob1") != 0)
        return mq_refuse(
            provider, MQSX_TRANSPORT,
            "Open MPI is using its \"%s\" PML, which keeps the queues where no debugger can see them; " TRACK
            ", or with `--mca pml ob1`",
            ompi->pml);
    if (!odd)
        odd = ompi_find_ob1_layout(ompi);
    if (odd && ompi->state > RUNNING)
        return mq_refuse(provider, MQSX_PHASE,
                         "MPI_Finalize has taken the queues apart; look at a rank that has not finalized");
    if (odd)
        return mq_refuse(
            provider, MQSX_LAYOUT,
            "%s in this Open MPI %s is not as expected: an unusual build, or corrupt memory; " TRACK, odd,
            ompi->version);
    ompi->has_ob1 = true;
    return MQS_OK;
}

void provider_close(struct mq_provider *provider)
{
    struct ompi *ompi = provider->state;
    free(ompi->contacts);
    free(ompi);
}

/* MPI_T_init_thread overwrites the level that MPI_Init gave, and a session has a level of its own. So a lower
 * level is given only if Open MPI also takes no locks, and no session is open. */
static void put_thread_level(const struct ompi *ompi)
{
    struct mq_reader *reader = ompi->reader;
    uint64_t faults = reader->faults, instances = mq_symbol(reader, "ompi_instance_count");
    uint32_t level = (uint32_t)mq_read_int(reader, mq_symbol(reader, "ompi_mpi_thread_provided"));
    if (level != MQ_THREAD_MULTIPLE) {
        bool takes_locks = mq_read_unsigned(reader, mq_symbol(reader, "opal_uses_threads"), 1) != 0;
        if (takes_locks || (instances && mq_read_int(reader, instances) > 1))
            return;
    }
    if (reader->faults == faults)
        mq_put_choice(&ompi->provider->facts, MQ_FIELD(process, thread_level), level);
}

void ompi_put_process(const struct ompi *ompi)
{
    /* Until the attribute callbacks are over, the user's code may still communicate. */
    static const unsigned phases[] = {MQ_PHASE_NOT_INITIALIZED, MQ_PHASE_INITIALIZING, MQ_PHASE_RUNNING,
                                      MQ_PHASE_RUNNING,         MQ_PHASE_FINALIZING,   MQ_PHASE_FINALIZED};
    struct mq_facts *facts = &ompi->provider->facts;
    char name[64];
    (void)snprintf(name, sizeof name, "Open MPI %s", ompi->version);
    mq_put_text(facts, MQ_FIELD(process, mpi), name);
    if (ompi->state >= 0)
        mq_put_choice(facts, MQ_FIELD(process, phase), phases[ompi->state]);
    if (!ompi->has_layout)
        return;
    mq_put_number(facts, MQ_FIELD(process, world_rank), ompi_int(ompi, ompi->world, ompi->comm.rank));
    mq_put_number(facts, MQ_FIELD(process, world_size), ompi->world_size);
    (void)snprintf(name, sizeof name, "%x", ompi->job);
    mq_put_text(facts, MQ_FIELD(process, job), name);
    put_thread_level(ompi);
    mq_put_flag(facts, MQ_FIELD(process, hidden_requests), ompi_has_hidden_requests(ompi));
    ompi_put_transports(ompi);
}

void ompi_put_install(const struct ompi *ompi)
{
    enum { BINDIR = 2, INCLUDEDIR = 11 };
    char path[PATH_MAX];
    uint64_t folders = mq_symbol(ompi->reader, "opal_install_dirs");
    struct mq_facts *facts = &ompi->provider->facts;
    mq_put_text(facts, MQ_FIELD(install, version), ompi->version);
    mq_put_text(facts, MQ_FIELD(install, pml), ompi->pml);
    mq_put_text(
        facts, MQ_FIELD(install, bindir),
        mq_read_text(ompi->reader, ompi_word(ompi, folders, BINDIR * ompi->reader->word), path, sizeof path));
    mq_put_text(facts, MQ_FIELD(install, includedir),
                mq_read_text(ompi->reader, ompi_word(ompi, folders, INCLUDEDIR * ompi->reader->word), path,
                             sizeof path));
}

void ompi_put_class_sizes(const struct ompi *ompi)
{
#define PUT(name, symbol)                                                                                    \
    {                                                                                                        \
        uint64_t descriptor = mq_symbol(ompi->reader, #symbol "_t_class");                                   \
        if (descriptor)                                                                                      \
            mq_put_number(&ompi->provider->facts, (mq_number_field){#symbol "_t"},                           \
                          ompi_class_size(ompi, descriptor));                                                \
    }
    OMPI_CLASSES(PUT)
#undef PUT
}
