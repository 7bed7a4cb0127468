/* The functions of mpiqueues._direct that sample a process continuously. */
#ifndef MPIQUEUES_PROFILE_MODULE_H
#define MPIQUEUES_PROFILE_MODULE_H

#include <Python.h>

extern PyMethodDef mq_profile_methods[];

#endif
