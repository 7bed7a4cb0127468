/* A preloaded library by which every file system says that it has FREE bytes left. */
#include <sys/statvfs.h>

int fstatvfs(int descriptor, struct statvfs *space)
{
    *space = (struct statvfs){.f_frsize = 1, .f_blocks = FREE, .f_bavail = FREE};
    return 0;
}
