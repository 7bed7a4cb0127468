/* An MQS library that misbehaves as $FAKE says, for fault tests. It lists one communicator with two
 * receives; a fault strikes between them. "mpich" answers as MPICH 3.2.1's library does. */
#include "mqs.h"
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const mqs_basic_callbacks *basic;
static const mqs_image_callbacks *on_image;
static const mqs_process_callbacks *on_process;
static int queue, position, communicator;

static int is(const char *mode)
{
    return strcmp(getenv("FAKE"), mode) == 0;
}

void mqs_setup_basic_callbacks(const mqs_basic_callbacks *callbacks)
{
    basic = callbacks;
}

int mqs_version_compatibility(void)
{
    return is("version") ? 1 : 2;
}

int mqs_dll_taddr_width(void)
{
    return is("width") ? 4 : 8;
}

char *mqs_version_string(void)
{
    return is("mpich") ? "MPICH message queue support for MPICH 3.2.1" : "fake";
}

char *mqs_dll_error_string(int code)
{
    return code == 100 ? "no luck" : NULL;
}

int mqs_setup_image(mqs_image *image, const mqs_image_callbacks *callbacks)
{
    on_image = callbacks;
    return callbacks->find_function(image, "main", 'c', NULL) * 0 +
           callbacks->find_symbol(image, "main", NULL) * 0;
}

int mqs_image_has_queues(mqs_image *image, char **message)
{
    puts("noise on stdout");
    fputs("noise on stderr\n", stderr);
    basic->print("noise %n%s\n");
    *message = "The image '%s'\nhas %n%n no queues";
    return is("refuse") ? 100 : !image;
}

int mqs_setup_process(mqs_process *process, const mqs_process_callbacks *callbacks)
{
    struct {
        mqs_type_sizes sizes;
        int guard;
    } five = {.guard = 7};
    on_process = callbacks;
    on_image->type_sizes(process, &five.sizes);
    return five.guard == 7 ? 0 : 100;
}

int mqs_process_has_queues(mqs_process *process, char **message)
{
    return !process || !message;
}

int mqs_update_communicator_list(mqs_process *process)
{
    return !process;
}

int mqs_setup_communicator_iterator(mqs_process *process)
{
    return !process;
}

int mqs_get_communicator(mqs_process *process, mqs_communicator *result)
{
    *result = (mqs_communicator){1, 1, 2, "MPI_COMM_WORLD"};
    if (is("long-name"))
        memset(result->name, '\033', sizeof result->name);
    if (is("bad-name"))
        strcpy(result->name, "a\xff\"\\\n");
    if (communicator)
        strcpy(result->name, "--unnamed--");
    return !process;
}

int mqs_next_communicator(mqs_process *process)
{
    return process && (is("endless-communicators") || (is("mpich") && !communicator++)) ? 0 : 2;
}

int mqs_setup_operation_iterator(mqs_process *process, int which)
{
    queue = which;
    position = communicator || is("endless-communicators") ? 99 : 0;
    return !process;
}

static void strike(mqs_process *process)
{
    char byte;
    if (is("crash"))
        *(volatile int *)8 = 0;
    if (is("abort"))
        abort();
    if (is("exit"))
        exit(0);
    while (is("loop")) {
    }
    for (mqs_address address = 0; is("fetch-loop"); address += 4096)
        on_process->fetch(process, address, 1, &byte);
    while (is("allocate"))
        *(volatile char *)basic->allocate(1 << 26) = 0;
    while (is("garble"))
        (void)!write(3, "garbage garbage ", 16);
    if (is("wild"))
        on_process->fetch(process, 0xdead0000, 1, &byte);
}

/* Reports what the callbacks say of the target's `thing`, a `struct thing`. */
static void inspect(mqs_process *process, mqs_operation *operation)
{
    mqs_image *image = on_process->image(process);
    mqs_type *type = on_image->find_type(image, "thing", 'c');
    mqs_address address = 0;
    uint32_t raw = 0, value = 0;
    on_image->find_symbol(image, "thing", &address);
    for (int i = 0; i < 1000; i++)
        on_process->fetch(process, address + on_image->field_offset(type, "inner"), 4, &raw);
    on_process->target_to_host(process, &raw, &value, 4);
    operation->tag = value;
    operation->length = on_image->size_of(type);
    operation->peer = on_image->field_offset(type, "inn") == -1 && !on_image->find_type(image, "absent", 'c');
}

int mqs_next_operation(mqs_process *process, mqs_operation *operation)
{
    if (is("mpich") && queue == 2 && !position++) {
        *operation = (mqs_operation){.status = 2, .world_peer = -1, .tag = 1, .actual_length = -1};
        return 0;
    }
    if (queue != 1 || (position >= 2 && !is("endless-operations")))
        return 2;
    if (position++ == 1)
        strike(process);
    *operation = (mqs_operation){.world_peer = is("mpich") ? -1 : 0, .tag = position, .length = 4};
    if (is("mpich") && position == 2)
        operation->peer = operation->tag = -1, operation->tag_is_wild = 1;
    if (is("inspect"))
        inspect(process, operation);
    for (int file = 5; is("descriptors") && file < 1024; file++)
        operation->length += fcntl(file, F_GETFD) != -1;
    return 0;
}
