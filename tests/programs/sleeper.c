/* Sleeps beneath frames that are found by their frame pointers, which /proc does not give. */
#include <stdio.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, noclone))

static volatile int size = 4000, sink;

OWN_FRAME static void leave_return_addresses(int depth)
{
    volatile char room[40] = {0};
    if (depth)
        leave_return_addresses(depth - 1);
    sink = room[0];
}

OWN_FRAME static void rest(void)
{
    volatile int local = puts("ready") + fflush(stdout);
    pause();
    sink = local;
}

OWN_FRAME static void with_array(void)
{
    volatile char array[size];
    array[0] = 0;
    rest();
    sink = array[0];
}

OWN_FRAME static void through_pointer(void)
{
    leave_return_addresses(50);
    with_array();
    sink++;
}

int main(void)
{
    void (*volatile call)(void) = through_pointer;
    call();
    return sink;
}
