#include "calls.h"

bool mqt_active;
__thread struct mqt_thread *mqt_self;
