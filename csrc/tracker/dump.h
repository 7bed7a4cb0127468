/* Write the state to a file on a signal, for machines where no debugger may attach.
 * mpiqueues/targets/dump.py describes the format. */
#ifndef MPIQUEUES_TRACKER_DUMP_H
#define MPIQUEUES_TRACKER_DUMP_H

/* If MPIQUEUES_DUMP names a folder, handles the signal whose number is MPIQUEUES_DUMP_SIGNAL, or SIGUSR2. */
void mqt_arm_dump(void);

#endif
