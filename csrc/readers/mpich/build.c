#include "build.h"
#include "search.h"
#include <ctype.h>
#include <stdio.h>

/* How MPI_Get_library_version starts its answer. */
#define MPICH_BANNER "MPICH Version:"
#define MVAPICH_BANNER "MVAPICH Version:"
enum { NO_BANNER = 0 };

/* Those of the closed MPIs come first. They may hold MPICH's too. */
static const char *const banners[] = {"Intel(R) MPI Library", "CRAY MPICH", "Cray MPICH", "HPE MPICH",
                                      MVAPICH_BANNER,         MPICH_BANNER};
enum { CLOSED_BANNERS = 4, BANNERS = sizeof banners / sizeof *banners };

static const char *const open_devices[] = {"ch3:nemesis", "ch3:sock",    "ch4:ofi",     "ch4:ucx",
                                           "ch4:ofi ucx", "ch4:ucx ofi", "ch4:ofi,ucx", "ch4:ucx,ofi"};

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
    struct mpich_text texts[BANNERS];
    for (size_t i = 0; i < BANNERS; i++)
        texts[i] = (struct mpich_text){banners[i], strlen(banners[i]), 0};
    mpich_find_texts(mpich, texts, BANNERS);
    for (size_t i = 0; i < BANNERS; i++)
        if (texts[i].address)
            return i < CLOSED_BANNERS ? 0 : texts[i].address;
    return 0;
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

/* From 4.1, a stripped library has no symbols for the strings that describe it. */
static uint64_t search_for_device(struct mpich *mpich)
{
    enum { DEVICES = sizeof open_devices / sizeof *open_devices };
    struct mpich_text texts[DEVICES];
    for (size_t i = 0; i < DEVICES; i++)
        texts[i] = (struct mpich_text){open_devices[i], strlen(open_devices[i]) + 1, 0};
    mpich_find_texts(mpich, texts, DEVICES);
    for (size_t i = 0; i < DEVICES; i++)
        if (texts[i].address)
            return texts[i].address;
    return 0;
}

static bool is_version(const char *text, size_t length)
{
    return length >= 3 && length < 12 && isdigit((unsigned char)text[0]) && text[1] == '.' &&
           isdigit((unsigned char)text[2]) && !memchr(text, ' ', length);
}

/* Those strings are defined together, in the one order or the other. At most three lie between these two. */
static uint64_t search_for_version(struct mpich *mpich, uint64_t device, int direction)
{
    enum { NEIGHBOURS = 4, FARTHEST = 1 << 14 };
    char text[16];
    int seen = 0;
    for (int64_t distance = 1; distance < FARTHEST && seen < NEIGHBOURS; distance++) {
        uint64_t address = device + (uint64_t)(direction * distance);
        if (mq_read_unsigned(mpich->reader, address - 1, 1) || !mq_read_unsigned(mpich->reader, address, 1))
            continue;
        seen++;
        mq_read_text(mpich->reader, address, text, sizeof text);
        if (is_version(text, strlen(text)))
            return address;
    }
    return 0;
}

/* The addresses of the strings that name the version and the device. One that is not found is 0. */
static void find_description(struct mpich *mpich, uint64_t *version, uint64_t *device)
{
    *version = mq_symbol(mpich->reader, "MPII_Version_string");
    *device = mq_symbol(mpich->reader, "MPII_Version_device");
    if (*version || !product_of(mpich))
        return;
    if (mq_recall(mpich->provider, "version", version) && mq_recall(mpich->provider, "device", device)) {
        *version += mpich->anchor;
        *device += mpich->anchor;
        return;
    }
    *device = search_for_device(mpich);
    *version = *device ? search_for_version(mpich, *device, 1) : 0;
    if (*device && !*version)
        *version = search_for_version(mpich, *device, -1);
    if (*version) {
        mq_remember(mpich->provider, "version", *version - mpich->anchor);
        mq_remember(mpich->provider, "device", *device - mpich->anchor);
    }
}

int mpich_recognise(struct mpich *mpich)
{
    struct mq_reader *reader = mpich->reader;
    if (reader->word != 8 || reader->swapped || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        return mq_refuse(mpich->provider, MQSX_UNSUPPORTED,
                         "MPICH's queues can be read only on 64-bit little-endian machines; " MPICH_TRACK);
    char version[24], device[32];
    uint64_t version_address, device_address;
    find_description(mpich, &version_address, &device_address);
    mq_read_text(reader, version_address, version, sizeof version);
    mq_read_text(reader, device_address, device, sizeof device);
    if (version_address && !*version)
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
