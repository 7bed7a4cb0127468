#include "output.h"
#include <errno.h>
#include <unistd.h>

void mqt_write(struct mqt_output *output, const void *bytes, size_t size)
{
    output->failed |= size > output->room;
    output->room -= size;
    while (size && !output->failed) {
        ssize_t done = write(output->descriptor, bytes, size);
        output->failed = done == 0 || (done < 0 && errno != EINTR);
        if (done > 0) {
            bytes = (const char *)bytes + done;
            size -= (size_t)done;
        }
    }
}

const char *mqt_decimal(mqt_digits digits, uint64_t number)
{
    char *first = digits + sizeof(mqt_digits) - 1;
    *first = '\0';
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    return first;
}
