/* Preloaded, it turns HIDDEN_NAME=VALUE into NAME=VALUE, where the MPI sees it and /proc does not. */
#include <stdlib.h>
#include <string.h>

extern char **environ;

__attribute__((constructor)) static void unhide(void)
{
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "HIDDEN_", strlen("HIDDEN_")) == 0)
            *entry += strlen("HIDDEN_");
}
