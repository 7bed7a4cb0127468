#include "collectives.h"

void mqt_synchronize(struct mqt_call *call, enum mqt_space space, mqt_word handle)
{
    mqt_collective(call, MQT_BLOCKING, space, handle, &(struct mqt_shape){0});
}

void mqt_synchronize_at(struct mqt_call *call, enum mqt_space space, mqt_word pointer)
{
    if (pointer)
        mqt_synchronize(call, space,
                        space == MQT_FILE ? *(const mqt_word *)pointer : mqt_handle_at(pointer, 0));
}
