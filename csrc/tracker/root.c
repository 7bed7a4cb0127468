#include "root.h"

struct mqt_root mpiqueues_tracker = {.magic = MQT_MAGIC, .version = MQT_VERSION};
struct mqt_process *mqt_process;
