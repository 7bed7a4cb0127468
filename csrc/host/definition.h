/* The records of fields.h as text for Python: a line for each record, then an indented one for each field. */
#ifndef MPIQUEUES_DEFINITION_H
#define MPIQUEUES_DEFINITION_H

#include "fields.h"

#define MQ_SPELL_TEXT(constant, text) " " text
#define MQ_SPELL_FIELD(kind, name) "  " #name " " #kind "\n"
#define MQ_SPELL_CHOICE(name, CHOICE) "  " #name " choice" CHOICE(MQ_SPELL_TEXT) "\n"
#define MQ_SPELL_RECORD(record, FIELDS) #record "\n" FIELDS(MQ_SPELL_FIELD, MQ_SPELL_CHOICE)
#define MQ_DEFINITION MQ_RECORDS(MQ_SPELL_RECORD) MQ_SPELL_RECORD(operation, MQ_OPERATION)

#endif
