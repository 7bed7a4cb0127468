/* Report a whole queue. Most fields are alike throughout a long one, and are told only once. */
#ifndef MPIQUEUES_QUEUE_H
#define MPIQUEUES_QUEUE_H

#include "report.h"

/* ["names",{"texts":[...]}], to which the columns of names refer. */
void mq_report_names(struct mq_report *report, const mqsx_queue *queue);
/* Adds a member to the open object. A short queue is a list of operations. A long one is
 * {"count":N,"common":{FACTS},"columns":[FIELD...],"start":OFFSET}. From that offset on, the report's binary
 * part has for each FIELD its N values, as `struct mq_operation` holds them. */
void mq_report_queue(struct mq_report *report, const char *key, const mqsx_queue *queue);

#endif
