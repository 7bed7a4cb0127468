/* Report a whole queue column by column. Most fields are alike throughout a queue, and are told only once. */
#ifndef MPIQUEUES_QUEUE_H
#define MPIQUEUES_QUEUE_H

#include "report.h"

/* ["names",{"texts":[...]}], to which the columns of names refer. */
void mq_report_names(struct mq_report *report, const mqsx_queue *queue);
/* ["operations",{"count":N,"common":{FACTS},"columns":[FIELD...],"size":BYTES}], then BYTES bytes: for each
 * FIELD, its N values as `struct mq_operation` holds them. The report must be buffered. */
void mq_report_queue(struct mq_report *report, const mqsx_queue *queue);

#endif
