/* The functions of mpiqueues._direct that read the program's own data. */
#ifndef MPIQUEUES_VALUES_MODULE_H
#define MPIQUEUES_VALUES_MODULE_H

#include <Python.h>

extern PyMethodDef mq_value_methods[];

#endif
