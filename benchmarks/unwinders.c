/* unwinders PID...: the CPU seconds that libdwfl takes to unwind every thread, and the frames that it finds.
 * Attaching is left out of the time, and no debug files are sought. */
#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double seconds;
static long frames;

static double now(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static int no_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                         const char *file, const char *link, GElf_Word checksum, char **path)
{
    return -1;
}

/* libdwfl attaches before a thread's first frame, and detaches after its last. */
static int count_frame(Dwfl_Frame *frame, void *context)
{
    double *previous = context;
    if (*previous)
        seconds += now() - *previous;
    *previous = now();
    frames++;
    return DWARF_CB_OK;
}

static int unwind_thread(Dwfl_Thread *thread, void *context)
{
    double previous = 0;
    dwfl_thread_getframes(thread, count_frame, &previous);
    return DWARF_CB_OK;
}

int main(int argc, char **argv)
{
    const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf, .find_debuginfo = no_debug_file};
    for (int i = 1; i < argc; i++) {
        pid_t pid = (pid_t)strtol(argv[i], NULL, 10);
        Dwfl *session = dwfl_begin(&callbacks);
        if (dwfl_linux_proc_report(session, pid) != 0 || dwfl_report_end(session, NULL, NULL) != 0 ||
            dwfl_linux_proc_attach(session, pid, false) != 0)
            return 1;
        dwfl_getthreads(session, unwind_thread, NULL);
        dwfl_end(session);
    }
    printf("%f %ld\n", seconds, frames);
    return 0;
}
