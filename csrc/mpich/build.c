#include "build.h"
#include "search.h"
#include <stdio.h>

/* How MPI_Get_library_version starts its answer. */
#define MPICH_BANNER "MPICH Version:"
#define MVAPICH_BANNER "MVAPICH Version:"
enum { NO_BANNER = 0 };

static const char *const closed_banners[] = {"Intel(R) MPI Library", "CRAY MPICH", "Cray MPICH", "HPE MPICH"};

static const struct release {
    const char *product, *version;
    enum mpich_series series;
} releases[] = {
    {"MPICH", "3.4", MPICH_3_4},   {"MPICH", "4.0", MPICH_4_0},   {"MPICH", "4.1", MPICH_4_1},
    {"MPICH", "4.2", MPICH_4_2},   {"MPICH", "4.3", MPICH_4_3},   {"MPICH", "5.0", MPICH_5_0},
    {"MVAPICH", "4.0", MPICH_4_3}, {"MVAPICH", "4.1", MPICH_4_3},
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool take_device(struct mpich *mpich, const char *device)
{
    static const char *const open_devices[] = {"ch3:nemesis", "ch3:sock",    "ch4:ofi",     "ch4:ucx",
                                               "ch4:ofi ucx", "ch4:ucx ofi", "ch4:ofi,ucx", "ch4:ucx,ofi"};
    mpich->is_ch3 = starts_with(device, "ch3");
    mpich->has_ucx = strstr(device, "ucx") != NULL;
    mpich->has_ofi = strstr(device, "ofi") != NULL;
    for (size_t i = 0; i < sizeof open_devices / sizeof *open_devices; i++)
        if (strcmp(device, open_devices[i]) == 0)
            return true;
    return false;
}

static uint64_t search_for_banner(struct mpich *mpich)
{
    for (size_t i = 0; i < sizeof closed_banners / sizeof *closed_banners; i++)
        if (mpich_find_text(mpich, closed_banners[i]))
            return 0;
    uint64_t banner = mpich_find_text(mpich, MVAPICH_BANNER);
    return banner ? banner : mpich_find_text(mpich, MPICH_BANNER);
}

static const char *product_at(const struct mpich *mpich, uint64_t banner)
{
    char text[sizeof MVAPICH_BANNER];
    mq_read_text(mpich->reader, banner, text, sizeof text);
    if (starts_with(text, MVAPICH_BANNER))
        return "MVAPICH";
    return starts_with(text, MPICH_BANNER) ? "MPICH" : NULL;
}

/* "MPICH", "MVAPICH" or null. */
static const char *product_of(struct mpich *mpich)
{
    uint64_t offset;
    if (mq_recall(mpich->provider, "banner", &offset)) {
        const char *product = product_at(mpich, mpich->anchor + offset);
        if (product || offset == NO_BANNER)
            return product;
    }
    uint64_t faults = mpich->reader->faults, banner = search_for_banner(mpich);
    if (banner || mpich->reader->faults == faults)
        mq_remember(mpich->provider, "banner", banner ? banner - mpich->anchor : NO_BANNER);
    return banner ? product_at(mpich, banner) : NULL;
}

/* Alphas and betas, on which the closed MPIs are based, have other structures than their releases. */
static const struct release *release_of(const char *product, const char *version)
{
    for (size_t i = 0; i < sizeof releases / sizeof *releases; i++) {
        if (strcmp(product, releases[i].product) != 0 || !starts_with(version, releases[i].version))
            continue;
        char next = version[strlen(releases[i].version)];
        if (next == '\0' || next == '.')
            return &releases[i];
    }
    return NULL;
}

int mpich_recognise(struct mpich *mpich)
{
    struct mq_reader *reader = mpich->reader;
    char version[24], device[32];
    mq_read_text(reader, mpich->anchor, version, sizeof version);
    mq_read_text(reader, mq_symbol(reader, "MPII_Version_device"), device, sizeof device);
    if (reader->word != 8 || reader->swapped || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        return mq_refuse(mpich->provider, MQSX_UNSUPPORTED,
                         "MPICH's queues can be read only on 64-bit little-endian machines; " MPICH_TRACK);
    if (!*version)
        return mq_refuse(mpich->provider, MQSX_LAYOUT,
                         "the MPI library's version cannot be read: the memory is missing or corrupt");
    const char *product = take_device(mpich, device) ? product_of(mpich) : NULL;
    if (!product)
        return mq_refuse(
            mpich->provider, MQSX_UNSUPPORTED,
            "this MPI derives from MPICH, but was not recognised as the open MPICH or MVAPICH, so "
            "mpiqueues does not read its structures; " MPICH_TRACK);
    (void)snprintf(mpich->name, sizeof mpich->name, "%s %s", product, version);
    const struct release *release = release_of(product, version);
    if (!release)
        return mq_refuse(mpich->provider, MQSX_UNSUPPORTED,
                         "%s is not a version that mpiqueues can read by itself (MPICH 3.4 to 5.0, MVAPICH "
                         "4); " MPICH_TRACK,
                         mpich->name);
    mpich->series = release->series;
    if (mpich->series == MPICH_3_4 && !mpich->is_ch3)
        return mq_refuse(mpich->provider, MQSX_UNSUPPORTED,
                         "%s can be read with the ch3 device, but this build has %s; " MPICH_TRACK,
                         mpich->name, device);
    return MQS_OK;
}
