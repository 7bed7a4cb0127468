#include "loader.h"
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct search {
    int skip;
    char path[PATH_MAX];
};

/* Leaves no error behind for the program's next dlerror. */
static void *look_up(void *scope, const char *name)
{
    void *address = dlsym(scope, name);
    if (!address)
        dlerror();
    return address;
}

static bool same_module(const void *one, const void *other)
{
    Dl_info a, b;
    return dladdr(one, &a) && dladdr(other, &b) && a.dli_fbase == b.dli_fbase;
}

/* Open MPI 6 has only the calls in libmpi. Its objects are in a library beneath. */
static bool is_in_open_mpi_core(const void *address)
{
    Dl_info info;
    return dladdr(address, &info) &&
           strncmp(basename(info.dli_fname), "libopen_mpi.", strlen("libopen_mpi.")) == 0;
}

static int copy_path(struct dl_phdr_info *module, size_t size, void *context)
{
    struct search *search = context;
    (void)size;
    return search->skip-- == 0 && snprintf(search->path, sizeof search->path, "%s", module->dlpi_name) >= 0;
}

/* RTLD_NEXT does not see an MPI that came in with a plug-in, as it does under Python. */
static void *local_scope(void)
{
    static void *found;
    void *scope = __atomic_load_n(&found, __ATOMIC_ACQUIRE);
    /* One module a pass, since dlopen must not be called from within the iteration. */
    for (int index = 1; !scope; index++) {
        struct search search = {.skip = index};
        if (!dl_iterate_phdr(copy_path, &search))
            return NULL;
        void *module = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        /* The tracker does not define this one. */
        if (module && look_up(module, "PMPI_Comm_rank"))
            __atomic_store_n(&found, scope = module, __ATOMIC_RELEASE);
        else if (module)
            dlclose(module);
        else
            dlerror();
    }
    return scope;
}

void *mqt_find_next(const char *name)
{
    void *address = look_up(RTLD_NEXT, name), *scope = address ? NULL : local_scope();
    return scope ? look_up(scope, name) : address;
}

void *mqt_find_in_mpi(const char *name)
{
    void *address = mqt_find_next(name);
    if (!address || !(same_module(address, mqt_find_next("PMPI_Comm_rank")) || is_in_open_mpi_core(address)))
        return NULL;
    /* A program may hold its own copy of a library's variable, and that copy is then the one in use. */
    void *copy = look_up(RTLD_DEFAULT, name);
    return copy ? copy : address;
}

void *mqt_find_global(const char *name)
{
    return look_up(RTLD_DEFAULT, name);
}

const char *mqt_mpi_path(void)
{
    Dl_info info;
    return dladdr(mqt_find_next("PMPI_Comm_rank"), &info) ? info.dli_fname : NULL;
}

/* Linking with it would load the system's copy ahead of a newer one that the program brings. */
void *mqt_find_unwinder(const char *name)
{
    void *library = dlopen("libgcc_s.so.1", RTLD_LAZY);
    if (!library)
        dlerror();
    return library ? look_up(library, name) : NULL;
}
